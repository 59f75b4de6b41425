"""Logs and traces, derived from a run's events. Nothing that was said, sent or returned goes into them."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from weakref import WeakKeyDictionary

from podium.core import events as ev
from podium.journal.run_log import RunLog
from podium.runtime.runtime import Runtime
from podium.telemetry.otlp import Exporter, destination
from podium.telemetry.spans import Span, Spans

_log = logging.getLogger("podium.trace")
_exporters: WeakKeyDictionary[Runtime, Exporter | None] = WeakKeyDictionary()


def watch(log: RunLog, runtime: Runtime) -> Callable[[], None]:
    """Report the work that ends in events written through `log`, so that many processes report it once."""
    if runtime not in _exporters:
        found = destination(runtime.workspace)
        _exporters[runtime] = Exporter(found) if found else None
    exporter, spans = _exporters[runtime], Spans(log.state)

    def report(events: Sequence[ev.Event]) -> None:
        own = [event for event in events if event.seq in log.authored]
        try:
            for span in spans.ended(own) if own else ():
                _write(span)
                if exporter:
                    exporter.add(span)
            if any(isinstance(event, ev.RunInterrupted) for event in own):
                fields = {"kind": "run", "run": log.run, "trace_id": log.state.trace, "error": "interrupted"}
                _log.warning("run interrupted", extra={"fields": fields})
        except Exception:
            # The run's other listeners come after this one.
            _log.exception("Could not trace run %s", log.run)

    return log.subscribe(report)


async def close(runtime: Runtime) -> None:
    """Give the collector a moment to take the last spans."""
    if exporter := _exporters.pop(runtime, None):
        await asyncio.to_thread(exporter.close)


def _write(span: Span) -> None:
    fields = {
        "kind": span.kind,
        "run": span.run,
        "trace_id": span.trace,
        "span_id": span.id,
        "parent_id": span.parent,
        "duration_ms": round((span.end - span.start) * 1000, 1),
        "error": span.error,
    }
    level = logging.WARNING if span.error else logging.INFO
    _log.log(level, "%s", span.name, extra={"fields": fields | span.attributes})

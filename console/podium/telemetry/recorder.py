"""Turns a run's events into log lines and trace spans. They hold no prompts, arguments or results."""

import asyncio
import logging
from collections.abc import Sequence
from functools import partial

from podium.core import events as ev
from podium.journal.run_log import RunLog
from podium.telemetry.otlp import Exporter, destination
from podium.telemetry.spans import Span, Spans
from podium.workspace.workspace import Workspace

_log = logging.getLogger("podium.trace")


class Recorder:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._exporter: Exporter | None = None
        self._started = False

    def watch(self, log: RunLog) -> None:
        """Report the events written through `log`, and no others, so that each is reported by one process."""
        if not self._started:
            found = destination(self._workspace)
            self._started, self._exporter = True, Exporter(found) if found else None
        log.subscribe(partial(self._report, log, Spans(log.state)))

    def _report(self, log: RunLog, spans: Spans, events: Sequence[ev.Event]) -> None:
        own = [event for event in events if event.seq in log.authored]
        # Spans are for a log that asks for them. Python would print those with errors on a host's stderr.
        logged = _log.isEnabledFor(logging.INFO)
        try:
            for span in spans.ended(own) if own else ():
                if logged:
                    _write(span)
                if self._exporter:
                    self._exporter.add(span)
            if logged and any(isinstance(event, ev.RunInterrupted) for event in own):
                fields = {"kind": "run", "run": log.run, "trace_id": log.state.trace, "error": "interrupted"}
                _log.warning("run interrupted", extra={"fields": fields})
        except Exception:
            # The run's other listeners must still be called.
            _log.exception("Could not trace run %s", log.run)

    async def close(self) -> None:
        """Wait briefly for the collector to take the last spans."""
        if self._exporter:
            await asyncio.to_thread(self._exporter.close)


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

"""Sending spans to an OpenTelemetry collector, on a thread that nothing in a run waits for."""

import logging
import threading
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

from podium import __version__
from podium.telemetry.spans import Span
from podium.workspace.workspace import Workspace

_log = logging.getLogger("podium.trace")
_BACKLOG = 10_000
_BATCH = 512
_BATCH_SECONDS = 0.5
_SEND_SECONDS = 5.0
_LOAD_SECONDS = 10.0
_CLOSE_SECONDS = 1.5
_PATH = "/v1/traces"


@dataclass(frozen=True)
class Destination:
    url: str
    service: str
    headers: dict[str, str] = field(repr=False)


def destination(workspace: Workspace) -> Destination | None:
    """The standard variables win over podium.toml. None means that export is off."""
    env = workspace.env

    def option(name: str) -> str:
        return env.get(f"OTEL_EXPORTER_OTLP_TRACES_{name}") or env.get(f"OTEL_EXPORTER_OTLP_{name}", "")

    if env.get("OTEL_SDK_DISABLED", "").lower() == "true" or env.get("OTEL_TRACES_EXPORTER") == "none":
        return None
    base = option("ENDPOINT") or workspace.settings.tracing.endpoint
    if not base:
        return None
    url = env.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") or base.rstrip("/").removesuffix(_PATH) + _PATH
    if option("PROTOCOL") == "grpc" or not _is_http(url):
        _log.warning("Traces are not exported: Podium needs an http(s) endpoint that takes http/protobuf.")
        return None
    pairs = (pair.partition("=") for pair in option("HEADERS").split(","))
    headers = {unquote(name).strip().lower(): unquote(value).strip() for name, _, value in pairs if value}
    return Destination(url, env.get("OTEL_SERVICE_NAME") or "podium", headers)


def _is_http(url: str) -> bool:
    try:
        return urlsplit(url).scheme in ("http", "https")
    except ValueError:
        return False


class Exporter:
    """When the collector cannot keep up, the oldest spans are dropped."""

    def __init__(self, to: Destination) -> None:
        self._to = to
        self._waiting: deque[Span] = deque(maxlen=_BACKLOG)
        self._closing, self._loaded = threading.Event(), threading.Event()
        self._failing = False
        self._thread = threading.Thread(target=self._run, name="podium-traces", daemon=True)

    def add(self, span: Span) -> None:
        self._waiting.append(span)
        if self._thread.ident is None:
            self._thread.start()

    def close(self) -> None:
        self._closing.set()
        if self._thread.is_alive() and not self._failing:
            self._loaded.wait(_LOAD_SECONDS)
            self._thread.join(_CLOSE_SECONDS)

    def _run(self) -> None:
        try:
            send = _sender(self._to)
            self._loaded.set()
            last = False
            while not last:
                last = self._closing.wait(_BATCH_SECONDS)
                while self._waiting:
                    batch = [self._waiting.popleft() for _ in range(min(_BATCH, len(self._waiting)))]
                    self._failing = not send(batch)
                    if self._failing:
                        _log.warning("The collector did not take %d spans, which are dropped.", len(batch))
                        if self._closing.is_set():
                            return
        except Exception:
            _log.exception("Traces are no longer exported.")
        finally:
            self._loaded.set()


def _sender(to: Destination) -> Callable[[Sequence[Span]], bool]:
    """Spans are made whole rather than through a tracer, as their ids and times come from the journal."""
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import ReadableSpan
    from opentelemetry.sdk.trace.export import SpanExportResult
    from opentelemetry.sdk.util.instrumentation import InstrumentationScope
    from opentelemetry.trace import SpanContext, SpanKind, Status, StatusCode, TraceFlags

    exporter = OTLPSpanExporter(endpoint=to.url, headers=to.headers, timeout=_SEND_SECONDS)
    resource = Resource.create({"service.name": to.service, "service.version": __version__})
    scope = InstrumentationScope("podium", __version__)

    def context(span: Span, name: str, *, remote: bool = False) -> SpanContext:
        return SpanContext(int(span.trace, 16), int(name, 16), remote, TraceFlags(TraceFlags.SAMPLED))

    def readable(span: Span) -> ReadableSpan:
        return ReadableSpan(
            span.name,
            context(span, span.id),
            context(span, span.parent, remote=span.kind == "turn") if span.parent else None,
            resource,
            span.attributes | ({"error.type": span.error} if span.error else {}),
            kind=SpanKind.CLIENT if span.outbound else SpanKind.INTERNAL,
            status=Status(StatusCode.ERROR if span.error else StatusCode.UNSET),
            start_time=int(span.start * 1e9),
            end_time=int(span.end * 1e9),
            instrumentation_scope=scope,
        )

    return lambda spans: exporter.export([readable(span) for span in spans]) is SpanExportResult.SUCCESS

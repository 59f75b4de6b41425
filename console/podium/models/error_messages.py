"""Turns a failed request into one line that names the cause and the fix, with keys redacted."""

import math
import re
from collections.abc import Mapping

from podium.core.text import one_line
from podium.models.endpoints import Endpoint
from podium.models.errors import (
    LONGEST_WAIT,
    RETRIES,
    ContextOverflow,
    Fault,
    Filtered,
    Kind,
    ModelError,
    Unexplained,
)
from podium.models.outages import Outage, is_outage

_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASSWORD|CREDENTIAL")


def explain(fault: Fault, endpoint: Endpoint, env: Mapping[str, str]) -> ModelError:
    error = _describe(fault, endpoint, env)
    return Outage(str(error), fault.wait) if is_outage(fault) else error


def _describe(fault: Fault, endpoint: Endpoint, env: Mapping[str, str]) -> ModelError:
    name, address = endpoint.info.name, endpoint.address
    said = one_line(_redact(fault.detail, endpoint, env), 300).rstrip(".")
    why = f" ({said})" if said else ""
    check_address = f"Check {endpoint.base_variable}" if endpoint.base_variable else "Check your network"
    if (fault.wait or 0) > LONGEST_WAIT and fault.kind in RETRIES:
        return ModelError(
            f"{name} {fault.headline} and asks for a wait of {_span(fault.wait or 0)}{why}. "
            "Resume the run then, or with another model."
        )
    if fault.filtered:
        return Filtered(f"{name} refused the request for its content{why}. Reword it, or use another model.")
    match fault.kind:
        case Kind.OVERFLOW:
            return ContextOverflow(
                f"The request is too long for {name}{why}. Compact the conversation, or set its window.",
                fault.window,
            )
        case Kind.UNREACHABLE if endpoint.self_hosted or endpoint.base_variable:
            text = f"Cannot connect to {address} for {name}{why}. Start the server, or correct "
            text += f"{endpoint.base_variable or 'its address'}."
        case Kind.UNREACHABLE:
            text = f"Cannot connect to {address} for {name}{why}. Check your network and proxy."
        case Kind.UNTRUSTED:
            text = f"The certificate of {address} is not trusted{why}. {check_address}, or set SSL_CERT_FILE "
            text += "to a PEM file that holds its authority."
        case Kind.NOT_TLS:
            text = f"{address} does not speak HTTPS. {check_address}: it may need http://."
        case Kind.CUT if endpoint.base_url.startswith("http:") and re.search("reset|was lost", said):
            text = f"{name} {fault.headline}{why}. Check the server's log, and whether it needs https://."
        case Kind.KEY if endpoint.key:
            text = f"{address} refused the API key for {name}{why}. Check {endpoint.key_variable}, "
            text += "or run `podium login`."
        case Kind.KEY:
            option = "api_key_env in its [model_options] to the variable that holds the key"
            text = f"{address} wants an API key for {name}{why}. Set {endpoint.key_variable or option}."
        case Kind.QUOTA:
            text = f"The account behind {name} is out of credit{why}. Add credit, or use another model."
        case Kind.MISSING | Kind.REFUSED if re.search(r"support.{0,20}(tool|function)|tool.choice", said):
            text = f"{name} refused the tools{why}. Set native_tools = false for it."
        case Kind.MISSING | Kind.GARBLED if _lacks_version(endpoint) and endpoint.model not in said:
            text = f"{address} did not answer as a model endpoint does{why}. Most have an address that ends "
            text += f"in /v1: set {endpoint.base_variable} to {address}/v1."
        case Kind.MISSING:
            text = f"{address} does not serve the model '{endpoint.model}'{why}. Check the model's name"
            text += f" and {endpoint.base_variable}." if endpoint.base_variable else "."
        case Kind.SILENT:
            text = f"{name} timed out: {said}. Try again, or raise that option."
        case Kind.GARBLED:
            text = f"{address} did not answer as a model endpoint does{why}. {check_address}."
        case Kind.REFUSED if "verified to stream" in said:
            text = f"{name} refused to stream{why}. Set stream = false for it."
        case Kind.REFUSED if re.search(r"max_(completion_)?tokens", said):
            text = f"{name} refused the length asked for{why}. Set max_output for it."
        case Kind.REFUSED:
            text = f"{name} refused the request{why}. Check the model's name and options, or use another."
            return Unexplained(text) if fault.status else ModelError(text)
        case _:
            text = f"{name} {fault.headline}{why}. Try again later, or use another model."
    return ModelError(text)


def _lacks_version(endpoint: Endpoint) -> bool:
    return endpoint.api == "openai_chat" and bool(endpoint.base_variable) and endpoint.address.count("/") == 2


def _redact(text: str, endpoint: Endpoint, env: Mapping[str, str]) -> str:
    # Providers and proxies echo the key that they refuse.
    secrets = {value.strip() for name, value in env.items() if _SECRET_NAME.search(name)}
    for secret in sorted({endpoint.key, *secrets}, key=len, reverse=True):
        if len(secret) >= (4 if secret == endpoint.key else 8):
            text = text.replace(secret, "[key]")
    return re.sub(r"(?<=://)[^/\s@]+(?=@)|(?<=key=)[^&\s]+", "[key]", text)


def _span(seconds: float) -> str:
    return f"{seconds / 3600:.1f} hours" if seconds >= 5400 else f"{math.ceil(seconds / 60)} minutes"

"""Posting to a caller's webhook, at an address that was checked."""

import asyncio
import functools
import logging
import re
import socket
import ssl
from collections.abc import Collection, Sequence

import httpx
from a2a import types as a2a
from a2a.compat.v0_3.conversions import to_compat_task
from a2a.utils.errors import InvalidParamsError
from google.protobuf.json_format import MessageToDict

from podium.serve.a2a.task_metadata import Hook
from podium_servers.shared.public_address import is_public, resolve

_log = logging.getLogger(__name__)
_SECONDS = 10.0
_WAITS = (0, 1, 5, 30)
_HEADER = re.compile(r"[ -~]{0,4096}")


def check(hook: Hook, allowed: Collection[str]) -> None:
    """Refuse a bad or private URL, without DNS. A host name is resolved and checked at each delivery."""
    try:
        url = httpx.URL(hook.url)
        host = url.raw_host.decode()
    except (httpx.InvalidURL, ValueError) as error:
        raise InvalidParamsError("The push URL is not a valid URL.") from error
    if url.scheme not in ("http", "https") or not host or url.userinfo or not 0 <= (url.port or 0) < 65536:
        raise InvalidParamsError("A push URL is http:// or https://, with a host and no user name.")
    if not all(map(_HEADER.fullmatch, (hook.token, hook.scheme, hook.credentials))):
        raise InvalidParamsError("A push token and its credentials must be printable ASCII.")
    name = host.rstrip(".")
    try:
        # This also reads the decimal, octal and hexadecimal ways to write an address.
        addresses = [str(info[4][0]) for info in socket.getaddrinfo(name, None, flags=socket.AI_NUMERICHOST)]
    except (OSError, UnicodeError):
        addresses = ["127.0.0.1"] if f".{name}".endswith(".localhost") else []
    if ("%" in name and host not in allowed) or not permitted(host, addresses, allowed):
        raise InvalidParamsError(
            "That push URL is a private address, which this agent's operator has not allowed."
        )


def permitted(host: str, addresses: Sequence[str], allowed: Collection[str]) -> bool:
    return host in allowed or all(map(is_public, addresses))


@functools.cache
def _tls() -> ssl.SSLContext:
    return httpx.create_ssl_context()


async def deliver(hook: Hook, task: a2a.Task, allowed: Collection[str]) -> None:
    """Post the task. After a few failed attempts, give up: the caller can still get the task."""
    url, problem = httpx.URL(hook.url), ""
    host = url.raw_host.decode()
    for wait in _WAITS:
        await asyncio.sleep(wait)
        try:
            async with asyncio.timeout(_SECONDS):
                addresses = await resolve(host)
                if not permitted(host, addresses, allowed):
                    problem = "private_address"
                    break
                status = await _post(hook, task, url, addresses)
        except (httpx.HTTPError, OSError, UnicodeError) as error:
            problem = type(error).__name__
            continue
        if status < 300:
            return
        problem = str(status)
        if status < 500 and status not in (408, 429):
            break
    _log.warning("push failed", extra={"fields": {"task": task.id, "host": host, "error": problem}})


async def _post(hook: Hook, task: a2a.Task, url: httpx.URL, addresses: Sequence[str]) -> int:
    headers = {"Host": url.netloc.decode()}
    if hook.token:
        headers["X-A2A-Notification-Token"] = hook.token
    if hook.credentials:
        headers["Authorization"] = f"{hook.scheme or 'Bearer'} {hook.credentials}"
    if hook.legacy:
        body = to_compat_task(task).model_dump(mode="json", by_alias=True, exclude_none=True)
    else:
        body = MessageToDict(a2a.StreamResponse(task=task))
    # No proxy and no redirect, as either would reach an address that was not checked. The reply is not read.
    async with httpx.AsyncClient(verify=await asyncio.to_thread(_tls), trust_env=False) as client:
        pinned, name = url.copy_with(host=addresses[0]), {"sni_hostname": url.raw_host.decode()}
        try:
            async with client.stream("POST", pinned, json=body, headers=headers, extensions=name) as response:
                return response.status_code
        except (httpx.ConnectError, httpx.ConnectTimeout):
            if len(addresses) == 1:
                raise
    return await _post(hook, task, url, addresses[1:])

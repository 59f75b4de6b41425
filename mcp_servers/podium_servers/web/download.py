"""One bounded GET that connects only to addresses it has checked."""

import asyncio
import functools
import socket
import ssl
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import httpx

from podium_servers.errors import Refused
from podium_servers.shared.public_address import resolve

MAX_BYTES = 10 * 2**20
MAX_REDIRECTS = 10
SECONDS = 30.0
_HEADERS = {
    "User-Agent": "Mozilla/5.0 (compatible; Podium)",
    "Accept": "text/html,application/xhtml+xml,text/*;q=0.9,application/json;q=0.9,*/*;q=0.1",
    "Accept-Encoding": "gzip",
}

Check = Callable[[httpx.URL, Sequence[str]], None]
"""Called with each URL and its resolved addresses. Raises to refuse the request."""


@dataclass(frozen=True)
class Page:
    url: str
    status: int
    media_type: str
    charset: str | None
    body: bytes
    cut: bool


@functools.cache
def _tls() -> ssl.SSLContext:
    return httpx.create_ssl_context()


async def download(address: str, check: Check) -> Page:
    try:
        async with asyncio.timeout(SECONDS):
            url = httpx.URL(address)
            for _ in range(MAX_REDIRECTS + 1):
                if url.scheme not in ("http", "https") or not url.host or (url.port or 0) > 65535:
                    raise Refused(f"{url} is not a valid http:// or https:// address.")
                addresses = await resolve(url.raw_host.decode())
                check(url, addresses)
                reply = await _get(url, addresses)
                if isinstance(reply, Page):
                    return reply
                url = reply
    except (TimeoutError, httpx.TimeoutException):
        raise Refused(f"{address} did not answer in time ({SECONDS:g} s at most).") from None
    except socket.gaierror as error:
        raise Refused(f"Cannot find the host of {address}. Check the address and the network.") from error
    except (httpx.HTTPError, httpx.InvalidURL, OSError, ValueError, zlib.error) as error:
        raise Refused(f"Cannot fetch {address}: {str(error) or type(error).__name__}") from error
    raise Refused(f"{address} redirects more than {MAX_REDIRECTS} times.")


async def _get(url: httpx.URL, addresses: list[str]) -> Page | httpx.URL:
    # A client a hop: a pooled connection to an address was verified for the previous hop's name only.
    # No proxy from the environment either, since a proxy would resolve the name again.
    async with httpx.AsyncClient(
        verify=await asyncio.to_thread(_tls), trust_env=False, timeout=httpx.Timeout(SECONDS, connect=8)
    ) as client:
        response = await _connect(client, url, addresses)
        try:
            if response.has_redirect_location:
                return url.join(response.headers["location"])
            body = await _body(response)
            media_type = response.headers.get("content-type", "").partition(";")[0].strip().lower()
            charset, cut = response.charset_encoding, len(body) > MAX_BYTES
            return Page(str(url), response.status_code, media_type, charset, body[:MAX_BYTES], cut)
        finally:
            await response.aclose()


async def _connect(client: httpx.AsyncClient, url: httpx.URL, addresses: list[str]) -> httpx.Response:
    request = client.build_request(
        "GET",
        url.copy_with(host=addresses[0]),
        headers={**_HEADERS, "Host": url.netloc.decode()},
        extensions={"sni_hostname": url.raw_host.decode()},
    )
    try:
        return await client.send(request, stream=True)
    except (httpx.ConnectError, httpx.ConnectTimeout):
        if len(addresses) == 1:
            raise
        return await _connect(client, url, addresses[1:])


async def _body(response: httpx.Response) -> bytes:
    """Unpacked here rather than by httpx, so that a small download cannot swell past the limit."""
    coding = response.headers.get("content-encoding", "").lower()
    if coding not in ("", "identity", "gzip", "deflate"):
        raise ValueError(f"it is compressed with {coding}, which was not asked for")
    unpack = zlib.decompressobj(32 + zlib.MAX_WBITS) if coding in ("gzip", "deflate") else None
    body = bytearray()
    async for chunk in response.aiter_raw():
        body += unpack.decompress(chunk, MAX_BYTES + 1 - len(body)) if unpack else chunk
        if len(body) > MAX_BYTES or (unpack and unpack.eof):
            break
    return bytes(body)

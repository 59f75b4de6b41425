"""An HTTP transport that connects to one checked IP address, with no proxy and no further look-up."""

import ssl

import httpx


class PinnedTransport(httpx.AsyncHTTPTransport):
    def __init__(self, address: str, *, verify: ssl.SSLContext, limits: httpx.Limits) -> None:
        super().__init__(verify=verify, limits=limits)
        self._address = address

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        pinned = httpx.Request(
            request.method,
            request.url.copy_with(host=self._address),
            headers=request.headers,
            stream=request.stream,
            extensions={**request.extensions, "sni_hostname": request.url.raw_host.decode()},
        )
        return await super().handle_async_request(pinned)

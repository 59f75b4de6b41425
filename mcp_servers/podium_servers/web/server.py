"""The `web` server."""

import asyncio
from collections.abc import Sequence

import httpx
from mcp.server.mcpserver import Context, MCPServer

from podium_servers.config import ServerConfig
from podium_servers.errors import Refused
from podium_servers.result import Result
from podium_servers.shared import public_address
from podium_servers.toolkit import new_server, tool
from podium_servers.web import search
from podium_servers.web.download import Page, download

PAGE_CHARS = 20_000
MAX_QUERY_CHARS = 2_000
READING_SECONDS = 60
_KEPT_PAGES = 8


def _readable(page: Page) -> str:
    from podium_servers.web.reading import readable

    return readable(page)


def build(config: ServerConfig, *, duckduckgo: str = search.DUCKDUCKGO) -> MCPServer:
    server = new_server("web")
    # Later parts come from the same download as the first, so that offsets keep their meaning.
    kept: dict[str, tuple[str, str]] = {}

    def check(url: httpx.URL, addresses: Sequence[str]) -> None:
        if not config.allow_private:
            public_address.check(url.host, addresses)

    def check_search(url: httpx.URL, addresses: Sequence[str]) -> None:
        own = httpx.URL(config.search_url or "")
        if (url.host, url.port) != (own.host, own.port):
            check(url, addresses)

    async def load(url: str) -> tuple[str, str]:
        page = await download(url if "://" in url else f"https://{url}", check)
        if page.status >= 300:
            reason = httpx.codes.get_reason_phrase(page.status)
            raise Refused(f"{page.url} answered HTTP {page.status} {reason}".rstrip() + ".")
        try:
            return page.url, await asyncio.wait_for(asyncio.to_thread(_readable, page), READING_SECONDS)
        except TimeoutError:
            raise Refused(f"{page.url} is too complex to read in {READING_SECONDS} s.") from None

    about = "Fetch a web page or PDF as readable text. offset continues a long page."

    @tool(server, "fetch", about, read_only=True, open_world=True)
    async def fetch(ctx: Context, url: str, offset: int = 0) -> Result:
        url = url.strip()
        source, text = kept[url] if offset and url in kept else await load(url)
        if len(text) > PAGE_CHARS:
            kept[url] = source, text
            if len(kept) > _KEPT_PAGES:
                del kept[next(iter(kept))]
        if not 0 <= offset < len(text):
            raise Refused(f"`offset` must be from 0 to {len(text) - 1} for this page.")
        parts = [text[offset : (end := offset + PAGE_CHARS)]]
        if source != url:
            parts.append(f"[Fetched from {source}]")
        if end < len(text):
            parts.append(f"[Characters {offset}-{end} of {len(text)}. Fetch on with offset={end}.]")
        return Result("\n".join(parts), parts[0], parts[-1] if end < len(text) else "")

    about = "Search the web. Returns titles, addresses and snippets."

    @tool(server, "search", about, read_only=True, open_world=True)
    async def find(query: str) -> str:
        query = query.strip().encode(errors="replace").decode()
        if not 0 < len(query) <= MAX_QUERY_CHARS:
            raise Refused(f"`query` must have from 1 to {MAX_QUERY_CHARS:,} characters.")
        if config.search_url:
            page = await download(search.searxng_url(config.search_url, query), check_search)
            return search.listed(await asyncio.to_thread(search.from_searxng, page))
        page = await download(str(httpx.URL(duckduckgo, params={"q": query})), check)
        return search.listed(await asyncio.to_thread(search.from_duckduckgo, page))

    return server

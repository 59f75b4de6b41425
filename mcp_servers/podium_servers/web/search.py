"""Search results from SearXNG's JSON or DuckDuckGo's HTML page."""

import json
from typing import NamedTuple
from urllib.parse import parse_qs, urlsplit

import httpx
from lxml import etree, html  # type: ignore[import-untyped]

from podium_servers.errors import Refused
from podium_servers.web.download import Page

DUCKDUCKGO = "https://html.duckduckgo.com/html/"
MAX_RESULTS = 10
_OWN_BACKEND = "Try later, or set `search_url` under [web] in podium.toml to a SearXNG server."


class Result(NamedTuple):
    title: str
    url: str
    snippet: str


def searxng_url(base: str, query: str) -> str:
    try:
        url = httpx.URL(base)
    except httpx.InvalidURL as error:
        raise Refused(f"`search_url` under [web] is not a valid address: {error}") from error
    path = url.path.rstrip("/").removesuffix("/search") + "/search"
    return str(url.copy_with(path=path).copy_merge_params({"q": query, "format": "json"}))


def from_searxng(page: Page) -> list[Result]:
    advice = "Check `search_url`, and that `json` is among search.formats in its settings.yml."
    if page.status != 200:
        raise Refused(f"The SearXNG server answered HTTP {page.status}. {advice}")
    try:
        answer = json.loads(page.body)
        results = [
            Result(str(item.get("title") or ""), str(item["url"]), str(item.get("content") or ""))
            for item in answer["results"]
            if item.get("url")
        ]
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise Refused(f"The search server did not answer with SearXNG's JSON. {advice}") from error
    if not results and (silent := answer.get("unresponsive_engines")):
        raise Refused(f"No results, and some of SearXNG's engines did not answer: {str(silent)[:300]}")
    return results


def from_duckduckgo(page: Page) -> list[Result]:
    # Its check for robots comes as HTTP 202.
    if page.status != 200:
        raise Refused(f"DuckDuckGo declined the search (HTTP {page.status}). {_OWN_BACKEND}")
    try:
        tree = html.document_fromstring(page.body, html.HTMLParser(encoding="utf-8"))
    except etree.ParserError:
        raise Refused(f"DuckDuckGo sent an empty page. {_OWN_BACKEND}") from None
    results = []
    for block in tree.find_class("result"):
        links, snippets = block.find_class("result__a"), block.find_class("result__snippet")
        if links and "result--ad" not in block.classes and (url := _target(links[0].get("href", ""))):
            results.append(
                Result(links[0].text_content(), url, snippets[0].text_content() if snippets else "")
            )
    if not results and not tree.find_class("no-results"):
        raise Refused(f"DuckDuckGo sent no list of results, perhaps a check for robots. {_OWN_BACKEND}")
    return results


def _target(link: str) -> str | None:
    try:
        url = parse_qs(urlsplit(link).query).get("uddg", [link])[0]
    except ValueError:
        return None
    return url if url.startswith(("http://", "https://")) else None


def listed(results: list[Result]) -> str:
    unique = list({result.url: result for result in results}.values())[:MAX_RESULTS]
    entries = (
        f"{number}. {' '.join(title.split())[:200]}\n{url}\n{' '.join(snippet.split())[:500]}".rstrip()
        for number, (title, url, snippet) in enumerate(unique, 1)
    )
    return "\n\n".join(entries) or "No results."

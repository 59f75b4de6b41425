"""Every connection here goes to a loopback server that the test starts."""

import gzip
import json
import socket
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest

from podium_servers.errors import Forbidden
from podium_servers.shared import public_address
from podium_servers.web import download
from podium_servers.web.server import PAGE_CHARS, build
from tests.bundled_servers import documents
from tests.bundled_servers.kit import ok, refused

ARTICLE = f"""<html><head><title>Tide tables</title><script>track()</script></head><body>
<nav><a href="/login">Sign in</a></nav><article><p>{"The café floods at the spring tide. " * 12}</p>
<p>Twice a month the harbour office prints
<a href="/chart">the chart</a> for visitors.</p></article></body></html>"""
RESULTS = """<div class="results">
<div class="result result--ad"><a class="result__a" href="https://ads.test/">Buy boats</a></div>
<div class="result web-result"><h2 class="result__title">
<a class="result__a" href="//duckduckgo.com/l/?uddg=https%3A%2F%2Ftides.test%2F%3Fa%3D1&amp;rut=0">
潮 <b>tides</b></a>
</h2><a class="result__snippet">High &amp; low</a></div>
<div class="result"><a class="result__a" href="https://moon.test/">Moon</a></div></div>"""


class Site(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url, self.pages, self.seen = f"http://127.0.0.1:{self.server_port}", {}, []
        self.closing = threading.Event()

    def add(self, path, body="", kind="text/html", status=200, **headers):
        self.pages[path] = status, {"Content-Type": kind, **headers}, body
        return self.url + path


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        self.server.seen.append((self.headers["Host"], parse_qs(url.query)))
        status, headers, body = self.server.pages.get(url.path, (404, {}, ""))
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        if body is None:
            self.server.closing.wait()
        else:
            self.wfile.write(body.encode() if isinstance(body, str) else body)

    def log_message(self, *_):
        pass


def serving():
    with Site() as site:
        threading.Thread(target=site.serve_forever, args=(0.01,), daemon=True).start()
        yield site
        site.closing.set()
        site.shutdown()


site = pytest.fixture(serving, name="site")
other = pytest.fixture(serving, name="other")


@pytest.fixture
def local(config):
    return replace(config, allow_private=True)


def test_the_address_guard():
    private = """127.0.0.1 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 224.0.0.1 192.0.0.9
        255.255.255.255 :: ::1 fe80::1%eth0 fd00::1 fec0::1 ff02::1 ::ffff:127.0.0.1 ::10.0.0.1
        64:ff9b::10.0.0.1 2002:7f00:1:: 2001::1"""
    assert [address for address in private.split() if public_address.is_public(address)] == []
    assert all(map(public_address.is_public, ["93.184.216.34", "2606:2800::1", "64:ff9b::93.184.216.34"]))
    with pytest.raises(Forbidden, match="allow_private"):
        public_address.check("mixed.test", ["93.184.216.34", "10.0.0.1"])


async def test_loopback_is_refused_before_connecting(config, site):
    assert "private address" in await refused(config, "web.fetch", url=site.add("/", ARTICLE))
    assert site.seen == []


async def test_the_search_server_is_exempt_but_its_redirect_is_not(config, site, other):
    site.add("/search", status=302, Location=other.add("/", "{}"))
    assert "private address" in await refused(replace(config, search_url=site.url), "web.search", query="x")
    assert len(site.seen) == 1 and other.seen == []


async def test_it_connects_to_the_address_that_it_checked(local, site, monkeypatch):
    lookup = socket.getaddrinfo

    def numeric_only(host, port, *_, **__):
        return lookup(host, port, flags=socket.AI_NUMERICHOST)

    async def resolve(host):
        return ["127.0.0.1"]

    monkeypatch.setattr(download, "resolve", resolve)
    monkeypatch.setattr(socket, "getaddrinfo", numeric_only)
    site.add("/", "plain", "text/plain")
    assert await ok(local, "web.fetch", url=f"http://localhost:{site.server_port}/") == "plain"
    assert site.seen == [(f"localhost:{site.server_port}", {})]


async def test_a_page_becomes_readable_text(local, site):
    site.add(
        "/page", gzip.compress(ARTICLE.encode("cp1252")), "text/html; charset=cp1252", Content_Encoding="gzip"
    )
    text = await ok(local, "web.fetch", url=site.add("/old", status=301, Location="/page"))
    assert text.startswith("# Tide tables") and "café floods" in text
    assert f"[the chart]({site.url}/chart)" in text and f"Fetched from {site.url}/page" in text
    assert "track()" not in text and "Sign in" not in text
    assert await ok(local, "web.fetch", url=site.add("/short", "<p>Open at 9.</p>")) == "Open at 9."


async def test_a_charset_means_what_it_means_to_a_browser(local, site):
    url = site.add("/", "It costs 5€".encode("cp1252"), "text/plain; charset=ISO-8859-1")
    assert await ok(local, "web.fetch", url=url) == "It costs 5€"


async def test_a_long_page_is_downloaded_once(local, site):
    server, url = build(local), site.add("/", "a" * PAGE_CHARS + "rest", "text/plain")
    assert f"offset={PAGE_CHARS}" in await ok(server, "fetch", url=url)
    assert await ok(server, "fetch", url=url, offset=PAGE_CHARS) == "rest"
    assert len(site.seen) == 1


async def test_limits(local, site, monkeypatch):
    url = site.add(
        "/big", gzip.compress(b"a" * 3 * download.MAX_BYTES, 1), "text/plain", Content_Encoding="gzip"
    )
    assert "Only the first 10 MiB" in await ok(local, "web.fetch", url=url, offset=download.MAX_BYTES)
    monkeypatch.setattr(download, "SECONDS", 0.2)
    assert "in time" in await refused(local, "web.fetch", url=site.add("/silent", None))


async def test_failures_name_their_cause(local, site):
    cases = {
        site.url + "/missing": "HTTP 404",
        site.add("/loop", status=302, Location="/loop"): "redirects more than",
        site.add("/file", status=302, Location="file:///nothing"): "http://",
        site.add("/png", b"\x89PNG", "image/png"): "image/png",
        site.add("/app", "<html><body><script>go()</script></body></html>"): "JavaScript",
        "http://": "http://",
        "http://127.0.0.1:port/": "Cannot fetch",
    }
    for url, why in cases.items():
        assert why in await refused(local, "web.fetch", url=url)


async def test_searxng(config, site):
    found = {"results": [{"title": "Tides", "url": "https://tides.test/", "content": "High\nlow"}]}
    config = replace(config, search_url=site.url + "/sx/")
    site.add("/sx/search", json.dumps(found), "application/json")
    assert await ok(config, "web.search", query="潮 & x") == "1. Tides\nhttps://tides.test/\nHigh low"
    assert site.seen[0][1] == {"q": ["潮 & x"], "format": ["json"]}
    site.add("/sx/search", status=403)
    assert "search.formats" in await refused(config, "web.search", query="x")


async def test_duckduckgo(local, site):
    server = build(local, duckduckgo=site.add("/html/", RESULTS))
    text = await ok(server, "search", query="tides")
    assert text == "1. 潮 tides\nhttps://tides.test/?a=1\nHigh & low\n\n2. Moon\nhttps://moon.test/"
    site.add("/html/", '<div class="no-results">Nothing</div>')
    assert await ok(server, "search", query="tides") == "No results."
    site.add("/html/", '<div class="anomaly-modal"></div>')
    assert "search_url" in await refused(server, "search", query="tides")


async def test_a_charset_declared_in_the_page_is_used(local, site):
    url = site.add("/", '<meta charset="gbk"><p>客户退款</p>'.encode("gbk"), "text/html")
    assert await ok(local, "web.fetch", url=url) == "客户退款"


@pytest.mark.parametrize("kind", ["application/pdf", "application/octet-stream"])
async def test_a_pdf_is_read(local, site, kind):
    url = site.add("/spec", documents.pdf("One", "Two"), kind)
    assert await ok(local, "web.fetch", url=url) == "[page 1]\nOne\n[page 2]\nTwo\n"
    assert "encrypted" in await refused(
        local, "web.fetch", url=site.add("/x", documents.pdf("x", locked=True), kind)
    )


@pytest.mark.parametrize("wrapping", ["{}", '<div class="table-wrap">{}</div>', "<figure>{}</figure>"])
async def test_an_articles_table_of_links_is_kept_in_its_place(local, site, wrapping):
    rows = "".join(
        f'<tr><td><a href="/get/{n}.zip">tide-tables-for-harbour-{n}.zip</a></td>'
        f'<td><a href="/{n}">sum</a></td></tr>'
        for n in range(12)
    )
    table = wrapping.format(f"<table><tr><th>File</th><th>Check</th></tr>{rows}</table>")
    menu = "<nav><table><tr><td>Home</td><td>Shop</td></tr><tr><td>Help</td></tr></table>"
    page = ARTICLE.replace("<p>Twice", f"{table}<p>Twice").replace("<nav>", menu)
    text = await ok(local, "web.fetch", url=site.add("/a", page))
    row = f"| [tide-tables-for-harbour-11.zip]({site.url}/get/11.zip) |"
    assert text.index("floods") < text.index("| File | Check |") < text.index(row) < text.index("Twice")
    assert "Shop" not in text and "stands here" not in text

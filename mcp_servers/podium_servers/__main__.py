"""`podium-server`: one bundled server on its own, over stdio or HTTP."""

import argparse
import os
import secrets
import signal
import socket
import sys
from pathlib import Path
from types import FrameType

from podium_servers import catalogue, standalone
from podium_servers.config import ServerConfig
from podium_servers.shared import http_middleware, process_ledger
from podium_servers.shell import process, sandbox

TOKEN_VARIABLE = "PODIUM_SERVER_TOKEN"


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="podium-server", description="Run one of Podium's MCP servers.")
    parser.add_argument("name", choices=catalogue.NAMES)
    add = parser.add_argument
    add("--root", type=Path, default=Path(), metavar="DIR", help="the workspace (default: this folder)")
    add("--add-dir", type=Path, action="append", default=[], metavar="DIR", help="a further folder to allow")
    add = parser.add_argument_group("shell").add_argument
    add("--no-sandbox", action="store_true", help="run commands without bubblewrap")
    add("--network", action="store_true", help="let sandboxed commands use the network")
    add("--timeout", type=float, default=600, metavar="SECONDS", help="a command's longest run (600)")
    add = parser.add_argument_group("database and web").add_argument
    add("--database", metavar="FILE", help="a SQLite file, from the workspace; or a postgresql:// URL")
    add("--search-url", metavar="URL", help="a SearXNG server (default: DuckDuckGo)")
    add("--allow-private", action="store_true", help="let fetch reach private addresses")
    add = parser.add_argument_group("HTTP").add_argument
    add("--http", action="store_true", help=f"serve Streamable HTTP; the bearer token is ${TOKEN_VARIABLE}")
    add("--host", default="127.0.0.1", help="the address to listen on (127.0.0.1)")
    add("--port", type=int, default=0, help="default: a free one")
    add("--rate", type=int, default=600, metavar="N", help="requests a minute for each client (600)")
    add("--allow-host", action="append", default=[], metavar="NAME", help="a further name that clients use")
    return parser


def _config(options: argparse.Namespace) -> ServerConfig:
    root, *extra = (folder.expanduser().resolve() for folder in (options.root, *options.add_dir))
    hidden = standalone.podium_folders(os.environ)
    is_url = (options.database or "").startswith(("postgres://", "postgresql://"))
    return ServerConfig(
        root=root,
        extra_roots=tuple(extra),
        protected=tuple(root / name for name in standalone.PROTECTED),
        hidden=hidden,
        env=standalone.without_keys(os.environ),
        sandbox=not options.no_sandbox,
        network=options.network,
        ledger=hidden[0] / "children",
        shell_timeout=options.timeout,
        shell_cap=options.timeout,
        database=Path(options.database).expanduser() if options.database and not is_url else None,
        database_url=options.database if is_url else None,
        search_url=options.search_url,
        allow_private=options.allow_private,
    )


def _mistake(options: argparse.Namespace, config: ServerConfig) -> str | None:
    for folder in (config.root, *config.extra_roots):
        if not folder.is_dir():
            return f"{folder} is not a folder"
    if options.rate < 1 or not options.timeout > 0:
        return "--rate and --timeout must be above 0"
    if not 0 <= options.port <= 65535:
        return "--port must be from 0 to 65535"
    if options.name == "database" and not options.database:
        return "the database server needs --database FILE, or a Postgres URL"
    if options.host in ("", "0.0.0.0", "::") and not options.allow_host:
        return "to listen on every address, give the name or address that clients use with --allow-host"
    return None


def _leave(number: int, _: FrameType | None) -> None:
    """The default action, after the commands are dead: they have process groups of their own."""
    process.stop_all()
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)


def _serve_http(options: argparse.Namespace, config: ServerConfig, listener: socket.socket) -> None:
    import uvicorn
    from mcp.server.transport_security import TransportSecuritySettings

    given = os.environ.get(TOKEN_VARIABLE, "").strip()
    token = given or secrets.token_urlsafe(32)
    app = catalogue.build(options.name, config).streamable_http_app(
        max_request_body_size=http_middleware.MAX_BODY_BYTES,
        # HostCheck does this, ahead of the token and for any address.
        transport_security=TransportSecuritySettings(enable_dns_rebinding_protection=False),
    )
    hosts = (*http_middleware.LOOPBACK, options.host, *options.allow_host)
    guarded = http_middleware.guarded(app, token=token, per_minute=options.rate, hosts=hosts)
    host = f"[{options.host}]" if ":" in options.host else options.host
    print(f"Serving {options.name} at http://{host}:{listener.getsockname()[1]}/mcp", file=sys.stderr)
    print(f"Bearer token: {f'from {TOKEN_VARIABLE}' if given else token}", file=sys.stderr)
    # Without proxy_headers=False, a local client could dodge the rate limit with X-Forwarded-For.
    settings = uvicorn.Config(guarded, log_level="warning", proxy_headers=False, timeout_graceful_shutdown=2)
    uvicorn.Server(settings).run([listener])


def main() -> None:
    parser = build_parser()
    options = parser.parse_args()
    config = _config(options)
    if mistake := _mistake(options, config):
        parser.error(mistake)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _leave)
    if options.name == "shell" and config.ledger:
        try:
            config.ledger.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            parser.error(f"cannot create {config.ledger.parent}: {error.strerror}. Set PODIUM_HOME")
        print(*process_ledger.reap(config.ledger), sandbox.describe(config), sep="\n", file=sys.stderr)
    if not options.http:
        catalogue.build(options.name, config).run()
        return
    family = socket.AF_INET6 if ":" in options.host else socket.AF_INET
    try:
        listener = socket.create_server((options.host, options.port), family=family)
    except OSError as error:
        parser.error(f"cannot listen on {options.host}:{options.port}: {error.strerror}. Try another --port")
    _serve_http(options, config, listener)


if __name__ == "__main__":
    main()

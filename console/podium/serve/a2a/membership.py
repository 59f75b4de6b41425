"""`podium serve --join`: keeps this server registered with another team."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from urllib.parse import urlsplit

import httpx

from podium.core.errors import UsageError
from podium.core.text import one_line
from podium.serve.a2a.config import TEAM_CALLER, Join, ServeConfig, is_loopback
from podium.workspace.environment import hide_credentials

_RETRY_SECONDS = 2.0
_REQUEST_SECONDS, _LEAVE_SECONDS = 30.0, 2.0
_PASSING = (408, 429)


def _field(response: httpx.Response, key: str) -> str:
    with suppress(ValueError, KeyError, TypeError):
        return one_line(str(response.json()[key]), 500)
    return ""


async def stay_joined(
    join: Join, config: ServeConfig, url: str, tell: Callable[[str], None], stopped: asyncio.Event
) -> None:
    """Join, and renew until `stopped` is set; then leave. A team that is down is tried until it is back.

    Raises:
        UsageError: The team refused before it had ever admitted this agent.
    """
    renewing = asyncio.create_task(_renew(join, config, url, tell))
    renewing.add_done_callback(lambda _: stopped.set())
    try:
        await stopped.wait()
    finally:
        renewing.cancel()
        await asyncio.wait([renewing])
    if not renewing.cancelled():
        renewing.result()


async def _renew(join: Join, config: ServeConfig, url: str, tell: Callable[[str], None]) -> None:
    body = {
        "url": config.public_url or url,
        "name": config.name,
        "token": config.tokens.get(TEAM_CALLER),
        "lease": join.seconds,
    }
    team, name, said = hide_credentials(join.url), "", ""
    async with httpx.AsyncClient(
        base_url=join.url,
        headers={"Authorization": f"Bearer {join.token}"},
        verify=await asyncio.to_thread(httpx.create_ssl_context),
        trust_env=not is_loopback(urlsplit(join.url).hostname or ""),
        timeout=_REQUEST_SECONDS,
        limits=httpx.Limits(max_keepalive_connections=0),
    ) as http:
        try:
            while True:
                pause = join.seconds / 3
                try:
                    response = await http.post("join", json=body)
                except (httpx.HTTPError, UnicodeError) as error:
                    pause = min(pause, _RETRY_SECONDS)
                    why = str(error) or "no answer in time"
                    line = f"Cannot reach the team at {team} ({why}). Still trying."
                else:
                    status = response.status_code
                    if status == 200 and _field(response, "name"):
                        name = _field(response, "name")
                        line = f"Joined the team at {team} as '{name}'."
                    else:
                        why = (
                            _field(response, "error") or f"HTTP {status}. Check that `podium serve` is there."
                        )
                        line = f"Cannot join the team at {team}. {why}" + " See --name." * (status == 409)
                        if not name and status < 500 and status not in _PASSING:
                            raise UsageError(line)
                        line += " Still trying."
                if line != said:
                    tell(said := line)
                await asyncio.sleep(pause)
        finally:
            if name:
                # If this is lost, the lease runs out.
                with suppress(httpx.HTTPError, httpx.InvalidURL):
                    await http.delete(f"join/{name}", timeout=_LEAVE_SECONDS)

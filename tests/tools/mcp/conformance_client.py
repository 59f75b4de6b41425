"""The client that the conformance suite drives: a Hub, and a stand-in for the person at the browser."""

import asyncio
import json
import os
import sys
import tempfile
from pathlib import Path

import httpx2

from podium.core.errors import PodiumError
from podium.storage.paths import Paths
from podium.tools.mcp.manager import McpManager
from podium.tools.mcp.types import FormReply, NeedsSignIn
from podium.workspace.specs import ServerSpec
from podium_servers.config import ServerConfig

# The suite's names for what a user writes under "oauth".
SETTINGS = {
    "client_id": "client_id",
    "client_secret": "client_secret",
    "private_key_pem": "private_key",
    "signing_algorithm": "signing_algorithm",
    "idp_client_id": "idp_client_id",
    "idp_id_token": "idp_id_token",
    "idp_token_endpoint": "idp_endpoint",
}
SIGN_INS = 2


def oauth_settings(scenario, context):
    oauth = {ours: context[theirs] for theirs, ours in SETTINGS.items() if theirs in context}
    if "client-credentials" in scenario:
        oauth["grant"] = "client_credentials"
    if "cross-app-access" in scenario:
        oauth["grant"] = "identity_assertion"
    if "cimd" in scenario:
        # Only an identifier: nothing fetches it.
        oauth["client_metadata_url"] = "https://conformance-test.local/client-metadata.json"
    return oauth


async def accept_defaults(form):
    return FormReply("accept", {})


async def use_every_tool(hub):
    status = await hub.check("s", 60)
    if status.state != "ready":
        raise (NeedsSignIn if status.state == "needs sign-in" else PodiumError)(status.detail)
    for name in status.tools:
        arguments = dict.fromkeys(hub.tools[name].parameters.get("required", ()), 2)
        print(await hub.call(name, arguments, elicit=accept_defaults))


async def main(url, home):
    context = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
    spec = ServerSpec(
        "s", transport="http", url=url, oauth=oauth_settings(os.environ["MCP_CONFORMANCE_SCENARIO"], context)
    )
    hub = McpManager(Paths(home, home, home, home), ServerConfig(home), {"s": spec}, {})
    async with httpx2.AsyncClient(follow_redirects=True, trust_env=False) as browser:
        visits = []
        try:
            for _ in range(SIGN_INS):
                try:
                    return await use_every_tool(hub)
                except NeedsSignIn:
                    await hub.sign_in("s", lambda url: visits.append(asyncio.create_task(browser.get(url))))
            await use_every_tool(hub)
        finally:
            await asyncio.gather(*visits)
            await hub.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        try:
            asyncio.run(main(sys.argv[-1], Path(folder)))
        except PodiumError as error:
            sys.exit(str(error))

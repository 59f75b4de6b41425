"""OAuth for remote servers. Connections use and refresh stored tokens; only `sign_in` needs a person."""

import contextlib
import shutil
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

import httpx2
from mcp.client import oauth
from mcp.client.auth.extensions.client_credentials import SignedJWTParameters

from podium.storage.paths import Paths
from podium.tools.mcp.types import NotSent
from podium.workspace.specs import ServerSpec

_USER = "local"
_CHALLENGE_SECONDS = 24 * 3600
_GRANTS = ("authorization_code", "client_credentials", "identity_assertion")


class _Steps(oauth.OAuthSteps):
    async def discover(self, ctx: oauth.StepContext, /) -> oauth.Discovery:
        """On 2025-03-26 a server is its own authority, and its issuer may be a path on its origin."""
        try:
            return await super().discover(ctx)
        except oauth.OAuthError as error:
            if error.reason != "issuer_mismatch":
                raise
            lenient = replace(ctx.settings, skip_issuer_metadata_validation=True)
            found = await super().discover(replace(ctx, settings=lenient))
            server = found.authorization_server
            urls = (
                server.issuer,
                server.token_endpoint,
                server.authorization_endpoint,
                server.registration_endpoint,
            )
            if any(urlsplit(url)[:2] != urlsplit(ctx.server_url)[:2] for url in urls if url):
                raise
            return found


class OAuthClient:
    """One server's tokens, in an owner-only store that every Podium process shares."""

    def __init__(self, paths: Paths, spec: ServerSpec) -> None:
        self._url = spec.url or ""
        self._options: Mapping[str, Any] = spec.oauth or {}
        self._store = oauth.FileOAuthStore(paths.folder("oauth"), encryption_key=None)
        self._challenge_key = oauth.StoreKey(kind="podium_challenge", id=self._url)
        self._grant = self._options.get("grant", _GRANTS[0])
        if self._grant not in _GRANTS:
            raise NotSent(f"its OAuth grant '{self._grant}' is unknown. Use one of: {', '.join(_GRANTS)}")

    @property
    def needs_person(self) -> bool:
        return bool(self._grant == _GRANTS[0])

    async def auth(self) -> oauth.UserAuth:
        try:
            return self._auth(await self._settings())
        except KeyError as error:
            raise NotSent(f"its 'oauth' settings lack {error}. Add it") from error
        except (ValueError, TypeError) as error:
            raise NotSent(f"its 'oauth' settings are not valid: {error}") from error

    async def remember(self, error: oauth.AuthorizationRequiredError) -> None:
        """Keeps the scopes that the server asked for, since another process may do the signing in."""
        if error.challenge:
            await self._set_challenge(error.challenge.model_dump_json())

    async def sign_in(self, show_url: Callable[[str], None], browser_env: Mapping[str, str] | None) -> None:
        async def show(url: str) -> None:
            show_url(url)
            if browser_env is not None:
                _open_browser(url, browser_env)

        stored = await self._store.get(self._challenge_key)
        challenge = oauth.Challenge.model_validate_json(stored) if stored else None
        await oauth.authorize_in_browser(await self.auth(), challenge, open_url=show)
        await self._set_challenge(None)

    async def sign_out(self) -> None:
        await (await self.auth()).delete_tokens()

    async def _set_challenge(self, value: str | None) -> None:
        if (old := await self._store.get(self._challenge_key)) != value:
            await self._store.compare_and_set(self._challenge_key, old, value, _CHALLENGE_SECONDS)

    def _auth(self, settings: oauth.ServerSettings) -> oauth.UserAuth:
        app = oauth.OAuthApp(
            "Podium",
            store=self._store,
            client_metadata_url=self._options.get("client_metadata_url"),
            server_settings={self._url: settings},
            steps=_Steps(),
        )
        return app.auth(self._url, user_id=_USER)

    async def _settings(self) -> oauth.ServerSettings:
        options = self._options
        scope, port = options.get("scope"), options.get("callback_port")
        scopes = scope.split() if isinstance(scope, str) else scope
        grant = {
            "client_credentials": oauth.client_credentials,
            "identity_assertion": oauth.jwt_bearer(self._assertion),
        }
        return oauth.ServerSettings(
            client=await self._client() if "client_id" in options or not self.needs_person else None,
            issuer=options.get("issuer"),
            resource=options.get("resource"),
            grant=grant.get(self._grant),
            scopes=scopes if self.needs_person else scopes or [],
            # The address that other clients have people register.
            redirect_uri=f"http://localhost:{int(port)}/callback" if port else None,
            allow_fixed_redirect_uri=bool(port or options.get("client_metadata_url")),
        )

    async def _client(self) -> oauth.RegisteredClient:
        options = self._options
        client_id, signer = options["client_id"], None
        if key := options.get("private_key"):
            signer = SignedJWTParameters(
                issuer=client_id,
                subject=client_id,
                signing_key=key,
                signing_algorithm=options.get("signing_algorithm", "RS256"),
            ).create_assertion_provider()
        return oauth.RegisteredClient(
            issuer=options.get("issuer") or await self._issuer(),
            client_id=client_id,
            client_secret=options.get("client_secret"),
            assertion_provider=signer,
        )

    async def _issuer(self) -> str:
        """The issuer first used is kept, so that the server cannot later send the secret elsewhere."""
        key = oauth.StoreKey(kind="podium_issuer", id=f"{self._url} {self._options['client_id']}")
        if issuer := await self._store.get(key):
            return issuer
        discovery = await self._auth(oauth.ServerSettings(resource=self._options.get("resource"))).discover()
        await self._store.compare_and_set(key, None, discovery.authorization_server.issuer, None)
        return discovery.authorization_server.issuer

    async def _assertion(self, context: oauth.GrantContext) -> str:
        """Trades the user's identity token for a grant that the server's authority accepts (RFC 8693)."""
        form = {
            "grant_type": "urn:ietf:params:oauth:grant-type:token-exchange",
            "requested_token_type": "urn:ietf:params:oauth:token-type:id-jag",
            "subject_token_type": "urn:ietf:params:oauth:token-type:id_token",
            "subject_token": self._options["idp_id_token"],
            "client_id": self._options["idp_client_id"],
            "audience": context.issuer,
            "resource": context.resource,
        }
        async with httpx2.AsyncClient(timeout=30) as client:
            response = await client.post(self._options["idp_endpoint"], data=form)
        return str(response.raise_for_status().json()["access_token"])


def _open_browser(url: str, env: Mapping[str, str]) -> None:
    """Open a browser. `webbrowser` would pass on provider keys, and may start a text browser."""
    desktop = sys.platform == "darwin" or env.get("DISPLAY") or env.get("WAYLAND_DISPLAY")
    opener = shutil.which("open" if sys.platform == "darwin" else "xdg-open", path=env.get("PATH"))
    if desktop and opener:
        null = subprocess.DEVNULL
        with contextlib.suppress(OSError):
            process = subprocess.Popen(
                [opener, url], stdin=null, stdout=null, stderr=null, env=env, start_new_session=True
            )
            threading.Thread(target=process.wait, daemon=True).start()

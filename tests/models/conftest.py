import contextlib
from dataclasses import dataclass, field

import pytest

from podium.core.messages import Message, ToolSpec
from podium.models.client import Models
from podium.models.types import ModelConfig, ModelRequest, Watcher
from tests.support.endpoint import MODELS, Endpoint

TOOLS = tuple(
    ToolSpec(
        name=name, description=name, parameters={"type": "object", "properties": {"n": {"type": "string"}}}
    )
    for name in ("read", "write")
)


@dataclass
class Rig:
    """Real adapters in front of a scripted endpoint, with a record of what a person would have seen."""

    models: Models
    endpoint: Endpoint
    model: str
    preview: list[str] = field(default_factory=list)
    status: list[str] = field(default_factory=list)

    async def ask(self, *messages, model="", system="Be brief.", tools=TOOLS, **more):
        history = [Message(role="user", content=m) if isinstance(m, str) else m for m in messages or ["Hi"]]
        request = ModelRequest(model or self.model, system, history, tools, **more)
        return await self.models.complete(
            request, Watcher(self.preview.append, self.preview.clear, self.status.append)
        )


@pytest.fixture(scope="session")
def index_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("model-index")


@pytest.fixture
async def rig(index_cache):
    """`rig(script, via)`: `via` is direct, litellm (chat completions), responses, anthropic or gemini.

    The last three may end in " by litellm".
    """
    async with contextlib.AsyncExitStack() as stack:

        def build(script, via="direct", *, model="", window=None, env=None, others=None, tls=None, **options):
            forced, via = "litellm" in via, via.removesuffix(" by litellm")
            endpoint = Endpoint(script, window=window)
            if tls:
                endpoint._server.socket = tls.wrap_socket(endpoint._server.socket, server_side=True)
            stack.enter_context(endpoint)
            own = endpoint.env(via if via in MODELS else "openai")
            model = model or own["PODIUM_MODEL"]
            variables = endpoint.env() | endpoint.env("anthropic") | endpoint.env("gemini")
            variables |= {"PODIUM_FORCE_LITELLM": "1"} if forced else {}
            variables |= {
                name: value.format(url=endpoint.url, port=endpoint.port)
                for name, value in (env or {}).items()
            }
            settings = {model: {"retry_seconds": 0} | options} | (others or {})
            models = Models(ModelConfig(variables, {}, settings, index_cache))
            stack.push_async_callback(models.close)
            return Rig(models, endpoint, model)

        yield build

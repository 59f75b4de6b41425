"""The interface between Podium and one provider's wire format."""

from collections.abc import AsyncGenerator
from typing import Protocol

from podium.models.deltas import Delta
from podium.models.endpoints import Endpoint
from podium.models.types import ModelRequest


class ModelAdapter(Protocol):
    """Translates between Podium's types and one API. To add one, add a file here and a row to `ADAPTERS`.

    `Models` builds one instance, with no arguments, for all concurrent requests. Retries, deadlines,
    previews, argument parsing and costs are done from the deltas, by `retry.py` and `reply_builder.py`.
    """

    async def prepare(self, endpoint: Endpoint) -> None:
        """Do slow set-up off the event loop, contacting nothing. Called once for each address."""

    def stream(self, request: ModelRequest, endpoint: Endpoint) -> AsyncGenerator[Delta]:
        """Make one attempt at the request, and yield the reply as it arrives, even if it arrives whole.

        - The messages have been through `outgoing.prepare`: each call has one result, the images suit the
          model, and the only `provider` fields left are those that this model can take back.
        - Apply the request's `reasoning`, `headers` and `extra_body`.
        - Yield `Stop` only if the provider ended the reply. A stream that ends without one was cut off.
        - Raise `Fault` for every failure of the network or the provider.
        - The caller may cancel or close the stream at any point. Release the connection then.
        """

    async def close(self) -> None:
        """Close any connections that are kept open."""

"""The base of every stored value."""

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    # Validators are built on first use, so a command pays only for the types it touches.
    model_config = ConfigDict(frozen=True, defer_build=True)

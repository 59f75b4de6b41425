"""The page of event types, from their classes."""

import re
from collections.abc import Iterator

from podium.core import codec
from podium.core.events import Event
from scripts.reference.markdown import code, table

_INTRODUCTION = """\
# Events

```sh
podium events last
```

A run is a sequence of events, which are printed as JSON Lines. Each has `type`, `v` (its format, 1), `run`,
`seq` (from 1, with no gaps) and `time` (Unix seconds). Skip keys and types that you do not know."""


def blocks() -> Iterator[str]:
    rows = []
    for name, event in codec.TYPES.items():
        if not event.__doc__:
            raise ValueError(f"Give {event.__name__} a docstring. It is its entry in the manual.")
        about = re.sub(r" See `core\.\w+`\.", "", event.__doc__.partition("\n\n")[0])
        keys = (code(key) for key in event.model_fields if key not in Event.model_fields)
        rows.append((code(name), about, ", ".join(keys)))
    yield _INTRODUCTION
    yield table(("Type", "Records", "Further keys"), rows)

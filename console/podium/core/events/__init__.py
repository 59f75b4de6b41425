"""The journal's events, named by subject and phase.

Stored events are read by every later release: add fields with defaults, and never change a field's meaning
without raising VERSION and upgrading old events in `codec`.
"""

# ruff: noqa: F403
from podium.core.events.base import *
from podium.core.events.calls import *
from podium.core.events.changes import *
from podium.core.events.models import *
from podium.core.events.runs import *
from podium.core.events.tasks import *

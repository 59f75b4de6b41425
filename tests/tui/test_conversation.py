"""Tool calls, turns' summaries and the small layout, drawn from recorded events."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from podium.core import events as ev
from podium.core.state import State
from podium.journal.run_log import Preview, replay
from podium.tui import structured, styles
from podium.tui.conversation.feed import Feed
from podium.tui.history.launch import ReplayApp
from tests.support.story import DIAMOND, Story
from tests.tui.history.kit import Viewer
from tests.tui.test_panes import Bare, plain

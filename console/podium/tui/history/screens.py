"""The screens that the rest of the console opens. None of them loads a model, MCP, A2A or Chroma."""

from podium.tui.history.browser import RunBrowser
from podium.tui.history.replay import ReplayScreen
from podium.tui.history.undo import RewindScreen
from podium.tui.history.waterfall import WaterfallScreen
from podium.tui.screens.model_call import ExchangeScreen

__all__ = ["ExchangeScreen", "ReplayScreen", "RewindScreen", "RunBrowser", "WaterfallScreen"]

"""The screens that the rest of the console opens. None of them loads a model, MCP, A2A or Chroma."""

from podium.tui.lookback.browser import RunBrowser
from podium.tui.lookback.exchange import ExchangeScreen
from podium.tui.lookback.replay import ReplayScreen
from podium.tui.lookback.rewind import RewindScreen
from podium.tui.lookback.waterfall import WaterfallScreen

__all__ = ["ExchangeScreen", "ReplayScreen", "RewindScreen", "RunBrowser", "WaterfallScreen"]

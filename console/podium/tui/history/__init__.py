"""Screens for past runs: the run browser, replay, comparison, the waterfall and undo."""

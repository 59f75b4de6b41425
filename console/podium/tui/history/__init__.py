"""Looking back and going back: the run browser, replay, the waterfall, model calls and rewinding."""

"""The panes of the main screen and of replay."""

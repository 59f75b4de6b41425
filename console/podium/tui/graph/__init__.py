"""The Tasks pane: a run's steps as a dependency graph."""

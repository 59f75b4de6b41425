"""Runs the hooks that users configure, and journals their verdicts."""

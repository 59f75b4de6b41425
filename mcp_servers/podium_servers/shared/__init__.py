"""Helpers that the bundled servers and the console both use."""

"""The `/diff` screen."""

"""Builds and closes the services that a workspace needs."""

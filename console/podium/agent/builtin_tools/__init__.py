"""Podium's own tools."""

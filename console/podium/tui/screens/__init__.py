"""Screens that open over the live console."""

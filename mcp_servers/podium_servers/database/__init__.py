"""Queries and changes on one SQLite file."""

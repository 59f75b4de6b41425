"""Queries and changes on one SQLite or Postgres database."""

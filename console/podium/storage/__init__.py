"""Paths, atomic writes and versioned SQLite files."""

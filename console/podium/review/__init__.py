"""A run's changes as a diff, and merging them into the user's files. Every function blocks."""

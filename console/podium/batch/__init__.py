"""Batches: one run for each row of a file, under one budget, with a file of results."""

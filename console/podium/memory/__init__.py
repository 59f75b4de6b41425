"""Long-term memory and the search index."""

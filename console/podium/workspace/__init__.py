"""Settings, trust, and the loaders of the files that users write."""

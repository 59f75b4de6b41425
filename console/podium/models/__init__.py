"""Calling language models: endpoints, adapters, retries, prices and compaction."""

"""Read-only views of a recorded run."""

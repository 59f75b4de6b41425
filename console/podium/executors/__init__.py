"""Who performs a task: a local agent, a remote agent or a single tool call."""

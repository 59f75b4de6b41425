"""The team, or one agent, as an A2A server. It works through a `Session`."""

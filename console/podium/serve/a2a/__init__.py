"""The team, or one agent, as an A2A server. It sits on the `Driver` port."""

"""Agent-to-agent messaging. Only these modules import the A2A SDK."""

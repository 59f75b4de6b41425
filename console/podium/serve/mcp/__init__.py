"""Podium as an MCP server: another agent starts runs and follows them."""

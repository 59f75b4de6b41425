"""The MCP client: one manager for the bundled servers and the user's."""

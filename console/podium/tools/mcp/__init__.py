"""The MCP client: one hub over the bundled servers and the user's."""

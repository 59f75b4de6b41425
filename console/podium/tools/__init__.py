"""The gate, and the MCP connections behind it."""

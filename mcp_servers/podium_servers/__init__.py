"""The bundled MCP servers."""

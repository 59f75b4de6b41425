"""Outside agents: programs that do tasks over the Agent Client Protocol."""

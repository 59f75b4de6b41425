"""Events, commands, state and the decisions made from them. Nothing here does I/O or reads a clock."""

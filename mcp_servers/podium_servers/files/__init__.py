"""Reading, searching and changing files inside the workspace."""

"""Changes the files that users write, at their request. Reload the workspace after each edit."""

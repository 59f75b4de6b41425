"""Git for runs that work on a branch of their own: the repository, worktrees and merges."""

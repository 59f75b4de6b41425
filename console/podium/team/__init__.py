"""Who is on the team: the registry, agent cards and health."""

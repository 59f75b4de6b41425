"""The cluster driver: Temporal schedules segments on workers, and Postgres holds the runs."""

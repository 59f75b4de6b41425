"""The journal in Postgres, for a cluster."""

"""Ranking tools, agents and skills against a request."""

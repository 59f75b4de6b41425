"""Failures whose message is written for the agent that made the call."""


class Refused(Exception):
    """The call could not be carried out."""


class Forbidden(Refused):
    """The call reaches for something that no approval can grant."""

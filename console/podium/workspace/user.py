"""Who is using Podium."""

import getpass


def current_user() -> str:
    """The name under which this process's decisions are recorded."""
    try:
        return getpass.getuser()
    except (OSError, KeyError):
        return "user"

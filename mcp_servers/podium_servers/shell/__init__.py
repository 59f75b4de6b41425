"""The shell server and its sandbox."""

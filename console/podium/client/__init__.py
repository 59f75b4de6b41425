"""`Session`: the one way in for the console, the command line, the servers and Python programs."""

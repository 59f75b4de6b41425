"""Evaluations: cases that run in scratch copies of the workspace, and are judged and compared."""

"""Instruction files such as AGENTS.md: finding them, and choosing an agent's."""

"""Hooks as they are configured. `podium.hooks` runs them."""

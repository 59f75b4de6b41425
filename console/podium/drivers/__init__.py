"""What carries a run forward, and the interface that front ends use."""

"""The orchestrator, the executors and the A2A between them."""

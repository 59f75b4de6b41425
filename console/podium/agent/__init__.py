"""The agent loop: building a prompt, calling the model, and running the tools that it asks for."""

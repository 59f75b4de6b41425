"""Adding, updating and removing plugins. None of their code runs."""

"""What each of the console's slash commands does."""

"""What `/NAME` can start: finding commands, and parsing their files."""

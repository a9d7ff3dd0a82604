"""DMN decisions: reading a file, and evaluating what it holds."""

"""The explorer: controls on the left, and what they do to the pool on the right."""

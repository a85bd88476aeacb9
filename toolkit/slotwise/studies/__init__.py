"""What a user asks: a module or a folder for each public call."""

"""Reading a whole site from one folder or archive."""

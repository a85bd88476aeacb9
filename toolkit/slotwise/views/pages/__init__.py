"""Each study's result as a page."""

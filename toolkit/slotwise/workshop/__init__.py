"""The half-day course: its files, and the checks of its exercises."""

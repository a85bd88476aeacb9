"""Whether a change is in effect, and whether it did what a replay says."""

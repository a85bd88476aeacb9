"""`explain`, and each step of a job's way put into words."""

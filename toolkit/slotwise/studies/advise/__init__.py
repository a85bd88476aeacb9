"""What to tell users: a first request and retries for each group of jobs."""

"""Questions put to a policy, a pool and its jobs."""

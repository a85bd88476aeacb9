"""What the config says of who gets the pool: groups, quotas, priority factors and limits."""

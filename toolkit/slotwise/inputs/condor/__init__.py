"""What HTCondor's own tools and daemons write."""

"""The tests that `check` makes. Each yields findings for a Site."""

"""`check`, and the tests that it makes. Each yields findings for a Site."""

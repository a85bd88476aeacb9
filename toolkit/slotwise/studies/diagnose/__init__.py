"""`diagnose`: the levers, what each returns, and how that is said."""

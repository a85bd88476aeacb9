"""What holds for every request: syntax trees in SymPy and z3."""

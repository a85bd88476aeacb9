"""Syntax trees as SymPy expressions."""

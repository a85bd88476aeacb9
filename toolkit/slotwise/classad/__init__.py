"""The ClassAd expression language: syntax trees, a tree-walking evaluator, and a compiled VM."""

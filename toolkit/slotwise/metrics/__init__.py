"""How runs become figures, bands and a verdict."""

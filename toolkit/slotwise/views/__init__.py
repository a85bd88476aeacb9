"""Results as charts, text and widgets."""

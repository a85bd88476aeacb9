"""Tables that people keep, in spreadsheets and their kin."""

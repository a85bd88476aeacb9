"""Altair charts. Each is drawn once on a named table, so that a slider has to send only the table's rows."""

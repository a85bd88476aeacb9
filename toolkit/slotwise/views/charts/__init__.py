"""Altair charts. Each is drawn once on a named table, so that a slider has to send only the table's rows."""

import sys
from importlib import import_module

if "jsonschema" not in sys.modules:
    # Altair imports jsonschema, which would spend a second on an optional grammar for a format that no chart has.
    sys.modules["rfc3987_syntax"] = None  # type: ignore[assignment]
    import_module("jsonschema")
    del sys.modules["rfc3987_syntax"]

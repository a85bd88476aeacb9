"""Altair charts. Each is drawn once on a named table, so that a slider has to send only the table's rows."""

import sys
from importlib import import_module
from importlib.util import find_spec
from typing import Any


class _IriSyntax:
    """Altair's jsonschema imports rfc3987_syntax, which takes over a second. This puts it off until it is used."""

    @staticmethod
    def is_valid_syntax(*arguments: Any, **options: Any) -> Any:
        return import_module("rfc3987_syntax").is_valid_syntax(*arguments, **options)


if "rfc3987_syntax" not in sys.modules and find_spec("rfc3987_syntax"):
    sys.modules["rfc3987_syntax"] = _IriSyntax  # type: ignore[assignment]
    try:
        import_module("jsonschema")
    finally:
        del sys.modules["rfc3987_syntax"]

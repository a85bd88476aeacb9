"""Keeping numba's cache on disk from going stale."""

import hashlib
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]


def source_digest() -> str:
    """A digest of all compiled source.

    numba checks only the file of the function that it caches, not those of the functions it calls. It does key its
    cache on a closure's contents, so each entry point is a closure over this digest.
    """
    files = sorted(file for layer in ("classad", "rules", "engine") for file in (_PACKAGE / layer).glob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()

"""Keeping numba's cache on disk from going stale."""

import hashlib
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
_COMPILED = ("classad/vm.py", "classad/vectorised.py", "rules/attributes.py", "engine/*.py")
"""The compiled functions, and the constants that they read."""


def source_digest() -> str:
    """A digest of all compiled source.

    numba checks only the file of the function that it caches, not those of the functions it calls. It does key its
    cache on a closure's contents, so each entry point is a closure over this digest.
    """
    files = sorted(file for pattern in _COMPILED for file in _PACKAGE.glob(pattern))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()

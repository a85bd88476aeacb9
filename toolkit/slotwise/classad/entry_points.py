"""The compiled functions that Python calls, and their cache on disk."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from slotwise.classad.linking import as_whole

_PACKAGE = Path(__file__).parents[1]
_COMPILED = (
    "classad/linking.py",
    "classad/vm.py",
    "classad/vectorised.py",
    "rules/attributes.py",
    "rules/negotiator/quotas.py",
    "engine/*.py",
)
"""The compiled functions, and the constants that they read."""


@cache
def _source_digest() -> str:
    files = sorted(file for pattern in _COMPILED for file in _PACKAGE.glob(pattern))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:12]


def entry_point(function: Callable[..., Any]) -> Any:
    """Compile a function once for each state of all compiled source. It lets other threads run.

    numba checks only the function's own file, not those of the functions it calls, and fails on a cache that mentions
    a class which is gone. It names its cache files after the function, so the name takes a digest of the source.
    """
    function.__qualname__ += f"_{_source_digest()}"
    return as_whole(function, cache=True, nogil=True)

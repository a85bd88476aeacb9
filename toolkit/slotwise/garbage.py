"""Fewer passes of Python's garbage collector, during work that makes many objects and keeps most."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_OBJECTS_A_PASS = 200_000


@contextmanager
def seldom_collecting() -> Iterator[None]:
    """The program's own setting is put back by whichever thread changed it."""
    usual = gc.get_threshold()[0]
    if not 0 < usual < _OBJECTS_A_PASS:
        yield
        return
    gc.set_threshold(_OBJECTS_A_PASS)
    try:
        yield
    finally:
        gc.set_threshold(usual)

"""Calling off work on other threads. The engine looks here between batches of events."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from typing import Any

_flags: ContextVar[tuple[threading.Event, ...]] = ContextVar("flags", default=())


class StoppedError(Exception):
    """Nobody waits for this work any more."""


def raise_if_stopped() -> None:
    if any(flag.is_set() for flag in _flags.get()):
        raise StoppedError


def until(flag: threading.Event, function: Callable[..., Any], *arguments: Any) -> Any:
    """Run a function that stops once the flag is set."""
    token = _flags.set((*_flags.get(), flag))
    try:
        raise_if_stopped()
        return function(*arguments)
    finally:
        _flags.reset(token)


@contextmanager
def threads(count: int) -> Iterator[Callable[..., Future[Any]]]:
    """Yields a way to start a function on one of so many threads. What still runs at the end is stopped."""
    flag, executor = threading.Event(), ThreadPoolExecutor(count)
    try:
        yield lambda function, *arguments: executor.submit(copy_context().run, until, flag, function, *arguments)
    finally:
        flag.set()
        executor.shutdown(wait=False, cancel_futures=True)

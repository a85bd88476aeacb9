"""Slow work behind the page. What a newer piece of work has replaced is stopped, and never shown."""

import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Generic, NamedTuple, TypeVar

from slotwise.errors import InputError
from slotwise.stopping import StoppedError, until

Product = TypeVar("Product")
Work = Callable[[], Iterator[Callable[[], None]]]
"""It computes, and yields each change to the page."""


def described(error: Exception) -> str:
    return str(error) if isinstance(error, InputError) else f"Slotwise failed on this ({error!r}). Please report it."


class Background:
    """`lock` is held by whoever changes the page."""

    def __init__(self, lock: "threading.RLock", on_error: Callable[[str], None]) -> None:
        self.lock, self._on_error = lock, on_error
        self._flag = threading.Event()
        self._thread: threading.Thread | None = None

    def start(self, work: Work, delay_s: float = 0) -> None:
        with self.lock:
            self.stop()
            self._flag = threading.Event()
            self._thread = threading.Thread(target=self._run, args=(work, self._flag, delay_s), daemon=True)
            self._thread.start()

    def stop(self) -> None:
        self._flag.set()

    def wait(self) -> None:
        while (thread := self._thread) and thread.is_alive():
            thread.join()

    def _run(self, work: Work, flag: threading.Event, delay_s: float) -> None:
        def show(change: Callable[[], None]) -> None:
            with self.lock:
                if flag.is_set():
                    raise StoppedError
                change()

        def all_of_it() -> None:
            try:
                for change in work():
                    show(change)
            except StoppedError:
                raise
            except Exception as error:  # Jupyter shows nothing of an exception on a thread.
                message = described(error)
                show(lambda: self._on_error(message))

        if not flag.wait(delay_s):
            with suppress(StoppedError):
                until(flag, all_of_it)


class Failure(NamedTuple):
    message: str


class Awaited(Generic[Product]):
    """What a view needs and cannot have at once. The last one that was finished is kept."""

    def __init__(self, lock: "threading.RLock", on_ready: Callable[[], None]) -> None:
        self._on_ready, self._background = on_ready, Background(lock, lambda message: self._keep(Failure(message)))
        self._kept: tuple[object, Product | Failure] | None = None
        self._awaited: object = None

    def get(self, key: object, work: Callable[[], Product], delay_s: float = 0) -> Product | Failure | None:
        """None while the work runs. The key holds all that the work reads."""
        if self._kept and self._kept[0] == key:
            self.stop()
            return self._kept[1]
        if self._awaited != key:
            self._awaited = key
            self._background.start(lambda: iter([partial(self._keep, work())]), delay_s)
        return None

    def stop(self) -> None:
        self._awaited = None
        self._background.stop()

    def wait(self) -> None:
        self._background.wait()

    def _keep(self, product: Product | Failure) -> None:
        self._kept, self._awaited = (self._awaited, product), None
        self._on_ready()

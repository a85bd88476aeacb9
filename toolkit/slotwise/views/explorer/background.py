"""Slow work behind the page. What a newer piece of work has replaced is stopped, and never shown."""

import threading
from collections.abc import Callable, Iterator
from contextlib import suppress

from slotwise.errors import InputError
from slotwise.stopping import StoppedError, until

Work = Callable[[], Iterator[Callable[[], None]]]
"""It computes, and yields each change to the page."""


def described(error: Exception) -> str:
    return str(error) if isinstance(error, InputError) else f"Slotwise failed on this ({error!r}). Please report it."


class Background:
    """`lock` is held by whoever changes the page."""

    def __init__(self, lock: "threading.RLock", on_error: Callable[[str], None]) -> None:
        self._lock, self._on_error = lock, on_error
        self._flag = threading.Event()
        self._thread: threading.Thread | None = None

    def start(self, work: Work, delay_s: float = 0) -> None:
        with self._lock:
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
            with self._lock:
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

"""A bar for work that turns out to be long. Quick work shows nothing, and a pipe gets no bar."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

Report = Callable[[float], None]
_PATIENCE_S = 2.0
_showing, _announcing = threading.Lock(), threading.Lock()


def _is_watched() -> bool:
    return sys.stderr.isatty() or "ipykernel" in sys.modules


@contextmanager
def progress(label: str) -> Iterator[Report]:
    """Yields a function that takes the share done. Within other such work, and on other threads, it shows nothing."""
    if not (_is_watched() and threading.current_thread() is threading.main_thread() and _showing.acquire(False)):
        yield lambda _: None
        return
    due_s = time.monotonic() + _PATIENCE_S
    shown: list[Report] = []

    def report(share: float) -> None:
        if not shown and time.monotonic() > due_s:
            shown.append(stack.enter_context(_bar(label, 1)))
        for update in shown:
            update(share)

    with ExitStack() as stack:
        stack.callback(_showing.release)
        yield report


@contextmanager
def announced(message: str) -> Iterator[None]:
    """For work that cannot tell how far it is: if it lasts, the message and the time gone by."""
    is_done = threading.Event()

    def show() -> None:
        if not is_done.wait(2 * _PATIENCE_S) and _announcing.acquire(False):
            with ExitStack() as stack:
                stack.callback(_announcing.release)
                if sys.stderr.isatty():
                    stack.enter_context(_bar(message, None))
                else:
                    print(message, file=sys.stderr, flush=True)
                is_done.wait()

    thread = threading.Thread(target=show, daemon=True)
    thread.start()
    try:
        yield
    finally:
        is_done.set()
        thread.join()


@contextmanager
def _bar(label: str, total: float | None) -> Iterator[Report]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    with Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=False, redirect_stderr=False
    ) as bar:
        task = bar.add_task(label, total=total)
        yield lambda share: bar.update(task, completed=share)

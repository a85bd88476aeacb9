"""A bar for work that turns out to be long. Quick work shows nothing, and a pipe gets no bar."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from html import escape

Report = Callable[[float], None]
_PATIENCE_S, _REDRAW_S = 2.0, 0.1


@dataclass(eq=False)
class _Task:
    label: str
    is_measured: bool
    """Whether it will tell how far it is."""
    share: float | None = None
    is_announced: bool = False

    def report(self, share: float) -> None:
        self.share = share


_tasks: list[_Task] = []
"""What the main thread is doing, outermost first."""
_announcing = threading.Lock()


def _is_watched() -> bool:
    return sys.stderr.isatty() or "ipykernel" in sys.modules


@contextmanager
def progress(label: str) -> Iterator[Report]:
    """Yields a function that takes the share done. Within other such work, and on other threads, it shows nothing."""
    with _shown(task := _Task(label, is_measured=True)):
        yield task.report


@contextmanager
def working(label: str) -> Iterator[None]:
    """For work that cannot tell how far it is. A part of it that can takes over the bar meanwhile."""
    with _shown(_Task(label, is_measured=False)):
        yield


@contextmanager
def announced(message: str) -> Iterator[Report]:
    """For a long wait that nobody expects. Where there is no bar, in a pipe too, the message is printed."""

    def tell(is_done: threading.Event) -> None:
        if not is_done.wait(2 * _PATIENCE_S) and _announcing.acquire(False):
            print(message, file=sys.stderr, flush=True)
            is_done.wait()
            _announcing.release()

    task = _Task(message, is_measured=False, is_announced=True)
    if _is_watched() and _tasks:  # Also for a thread that the main one waits for.
        with _listed(task):
            yield task.report
    else:
        with _shown(task) if _has_a_bar() else _meanwhile(tell):
            yield task.report


def _has_a_bar() -> bool:
    return _is_watched() and threading.current_thread() is threading.main_thread()


@contextmanager
def _shown(task: _Task) -> Iterator[None]:
    if not _has_a_bar():
        yield
    elif _tasks:
        with _listed(task):
            yield
    else:
        with _listed(task), _meanwhile(_draw):
            yield


@contextmanager
def _listed(task: _Task) -> Iterator[None]:
    _tasks.append(task)
    try:
        yield
    finally:
        _tasks.remove(task)


@contextmanager
def _meanwhile(show: Callable[[threading.Event], None]) -> Iterator[None]:
    """Runs `show` on a thread, with an event that is set when the work ends."""
    is_done = threading.Event()
    thread = threading.Thread(target=show, args=(is_done,), daemon=True)
    thread.start()
    try:
        yield
    finally:
        is_done.set()
        thread.join()


def _foremost_task() -> _Task:
    return max(_tasks[:], key=lambda each: (each.is_announced, each.is_measured))


def _draw_in_notebook(is_done: threading.Event) -> None:
    """Rich would use a widget, which a saved notebook shows as "model not found"."""
    from IPython.display import display

    nothing = {"text/plain": ""}
    output = display(nothing, raw=True, display_id=True)
    while not is_done.is_set():
        task = _foremost_task()
        value = "" if task.share is None else f' value="{task.share}"'
        output.update({"text/html": f"{escape(task.label)} <progress{value}></progress>"}, raw=True)
        is_done.wait(5 * _REDRAW_S)
    output.update(nothing, raw=True)


def _draw(is_done: threading.Event) -> None:
    if is_done.wait(_PATIENCE_S):
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    console = Console(stderr=True)
    if console.is_jupyter:
        _draw_in_notebook(is_done)
        return
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    with Progress(*columns, console=console, transient=True, redirect_stdout=False, redirect_stderr=False) as bar:
        bar.add_task("", total=None)
        row = bar.tasks[0]  # `update` cannot take a total away again, and would stop the clock at 100%.
        while not is_done.is_set():
            task = _foremost_task()
            row.description, row.completed = task.label, task.share or 0
            row.total = None if task.share is None else 1
            is_done.wait(_REDRAW_S)

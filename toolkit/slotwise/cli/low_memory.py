"""Running under `ulimit -v`. A compiled library that finds no room aborts the process, so another one watches."""

import os
import signal
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn

from slotwise.errors import excerpt

_STDERR = 2


def limit_bytes() -> int | None:
    """The limit on address space, if there is one."""
    if sys.platform == "win32":
        return None
    import resource

    limit, _ = resource.getrlimit(resource.RLIMIT_AS)
    return None if limit == resource.RLIM_INFINITY else limit


def message(symptom: str = "") -> str:
    if not (limit := limit_bytes()):
        return "there is not enough memory. Study a shorter history, or use a larger machine."
    cause = f"failed ({symptom}), most likely for want of memory" if symptom else "there is not enough memory"
    return f"{cause} under `ulimit -v {limit >> 10}`. Raise that limit, or use another machine."


def watched(command: Callable[[], Any]) -> int:
    """Runs the command in a child process, and gives its exit status."""
    # OpenBLAS's threads and Arrow's own allocator reserve much address space, and do little for us.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    from_child, to_parent = os.pipe()
    with tempfile.TemporaryFile() as complaints:
        if not (child := os.fork()):
            _run_as_child(command, complaints.fileno(), to_parent)
        os.close(to_parent)
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the child too.
        signal.signal(signal.SIGTERM, lambda number, _: os.kill(child, number))
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if status := os.read(from_child, 1):
            return status[0]
        if code == -signal.SIGTERM:
            return 128 - code
        complaints.seek(0)
        last_words = complaints.read().decode(errors="replace").strip().rpartition("\n")[2]
    print(f"slotwise: {message(excerpt(last_words, 200) if last_words else f'status {code}')}", file=sys.stderr)
    return 2


def _run_as_child(command: Callable[[], Any], complaints: int, to_parent: int) -> NoReturn:
    """Python's own messages still reach the user. What a compiled library prints is kept for the parent."""
    try:
        sys.stderr = os.fdopen(os.dup(_STDERR), "w", buffering=1, errors="backslashreplace")
        os.dup2(complaints, _STDERR)
        command()
    except SystemExit as end:
        with suppress(OSError):
            sys.stdout.flush()
        os.write(to_parent, bytes([int(end.code or 0)]))
    finally:
        os._exit(2)

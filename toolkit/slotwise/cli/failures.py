"""Every failure ends as one line and status 2."""

import errno
import os
import re
import sys
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePath
from typing import Any

import typer
from typer.core import TyperGroup

from slotwise.cli import low_memory
from slotwise.cli.refusals import UsageError
from slotwise.errors import InputError, InputWarning, excerpt

_SERVERS = ("app", "lab")
_WITHOUT_ROOM = (ImportError, OSError, RuntimeError, SystemError)
"""What is raised where a library cannot be loaded, or a thread cannot be started."""
_COLUMNS_HINT = "Here, columns= is --machine-column or --job-column, as in 'Mem=ram (GB)'."


class App(typer.Typer):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        is_server = any(word in _SERVERS for word in sys.argv[1:2])
        if is_server or args or kwargs or not low_memory.limit_bytes():
            return super().__call__(*args, **kwargs)
        sys.exit(low_memory.watched(super().__call__))


class Group(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if not args:  # That shows the help.
            return super().parse_args(ctx, args)
        with _plain_errors():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        # The result's notes say what the warnings would.
        with _plain_errors(), warnings.catch_warnings(action="ignore", category=InputWarning):
            from slotwise.files import as_a_new_process

            with as_a_new_process():
                return super().invoke(ctx)


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except (typer.Exit, typer.Abort, BrokenPipeError):
        raise
    except Exception as error:
        if os.environ.get("SLOTWISE_TRACEBACK"):
            traceback.print_exc()
        typer.echo(f"slotwise: {_on_one_line(_message(error))}", err=True)
        raise typer.Exit(2) from None


def _message(error: Exception) -> str:
    if isinstance(error, InputError):
        return f"{error} {_COLUMNS_HINT}" if "columns=" in str(error) else str(error)
    if isinstance(error, UsageError):
        return error.format_message()
    if isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOMEM:
        return low_memory.message()
    found = f"{type(error).__name__}: {excerpt(error, 200)}"
    if low_memory.limit_bytes() and isinstance(error, _WITHOUT_ROOM):
        return low_memory.message(found)
    if isinstance(error, OSError):
        return f"the system refused ({found}). Check the paths, and the space on the disk."
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return (
        f"this is a fault in Slotwise ({found}, at {PurePath(frame.filename).name}:{frame.lineno}). "
        "Please report it, with what SLOTWISE_TRACEBACK=1 adds."
    )


def _on_one_line(text: str) -> str:
    line = re.sub(r"\s*\n\s*", "; ", re.sub(r":\s*\n\s*", ": ", text.strip()))
    return "".join(character if character.isprintable() else "?" for character in line)

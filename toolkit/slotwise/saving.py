"""Writing a file whole, or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path

from slotwise.errors import InputError, Place, excerpt

AnyPath = str | os.PathLike[str]


def as_path(path: AnyPath) -> Path:
    if not isinstance(path, str | os.PathLike) or "\0" in os.fspath(path):
        raise InputError(f"{excerpt(path)} is not a path", "Give the name of a file")
    return Path(os.path.expanduser(path))  # noqa: PTH111 (Path's own raises for an unknown user)


def refuse_an_input(path: Path, input_files: Iterable[AnyPath]) -> None:
    if os.path.exists(path) and any(os.path.exists(file) and path.samefile(file) for file in input_files):  # noqa: PTH110
        raise InputError("is an input, and inputs are never changed", "Name another file to write", Place(str(path)))


def write_whole(path: Path, content: bytes, input_files: Iterable[AnyPath] = ()) -> None:
    """A failure on the way leaves an earlier file as it was."""
    refuse_an_input(path, input_files)
    target = path.resolve()
    try:
        with tempfile.TemporaryDirectory(prefix=".slotwise-", dir=target.parent) as folder:
            draft = Path(folder, "draft")
            with draft.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            if target.is_file():
                shutil.copymode(target, draft)
            draft.replace(target)
    except OSError as error:
        raise InputError(f"cannot be written ({error.strerror})", "Choose another place", Place(str(path))) from None


def write_if_absent(path: Path, content: bytes) -> bool:
    """Whether it was written."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if is_absent := not os.path.lexists(path):
            with path.open("xb") as file:
                file.write(content)
    except OSError as error:
        raise InputError(f"cannot be written ({error.strerror})", "Choose another folder", Place(str(path))) from None
    return is_absent

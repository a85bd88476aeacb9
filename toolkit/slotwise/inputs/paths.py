"""From what a user names, such as a folder or a pattern, to the files to read, with a progress bar."""

import glob
import os
import re
from collections.abc import Generator, Iterable, Iterator
from pathlib import Path
from typing import Any

from slotwise.errors import InputError, Place
from slotwise.figures import counted
from slotwise.files import UnpackedFile, is_hidden, sources_in
from slotwise.inputs.notes import Remarks
from slotwise.progress import progress

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

_ROTATION = re.compile(r"\.\d{8}T\d{6}(\.(gz|bz2|xz|zst))?")


def as_paths(paths: Paths) -> list[Path]:
    names: list[Any] = list(paths) if isinstance(paths, list | tuple | Iterator) else [paths]
    if not names or not all(isinstance(name, str | os.PathLike) for name in names):
        cause = f"a {type(paths).__name__} was given, which names no file"
        raise InputError(cause, "Give the path of a file or a folder, or a list of paths")
    return [Path(os.path.expanduser(name)) for name in names]  # noqa: PTH111 (Path's own raises for an unknown user)


def sources(paths: list[Path], remarks: Remarks) -> Generator[tuple[UnpackedFile, bool], None, None]:
    """Each file, and whether it was named itself, rather than found in a folder, in an archive or by a pattern."""
    files = {file: file == path for path in paths for file in _files(path)}
    _note_rotations(files, remarks)
    total_bytes = sum(file.stat().st_size for file in files if os.path.isfile(file))  # noqa: PTH113 (it never raises)
    read_bytes = 0

    def count(size: int) -> None:
        nonlocal read_bytes
        read_bytes += size
        report(read_bytes / max(total_bytes, 1))

    with progress("Reading") as report:
        for file, is_named in files.items():
            for source in sources_in(file, count):
                yield source, is_named and source.name == str(file)


def _files(path: Path) -> list[Path]:
    if os.path.isdir(path):  # noqa: PTH112
        try:
            return sorted(file for file in path.iterdir() if file.is_file() and not is_hidden(file.name))
        except OSError as error:
            raise InputError(f"cannot be read ({error.strerror})", "Check the path", Place(str(path))) from None
    if os.path.lexists(path):
        return [path]
    return sorted(filter(Path.is_file, map(Path, glob.glob(str(path))))) or [path]  # noqa: PTH207


def _note_rotations(files: dict[Path, bool], remarks: Remarks) -> None:
    for file in (file for file, is_named in files.items() if is_named and file.name == "history"):
        unread = [
            other
            for other in file.parent.glob("history.*")
            if _ROTATION.fullmatch(other.name, len(file.name)) and other not in files
        ]
        if unread:
            remarks.warn(f"Beside {file}, {counted(len(unread), 'rotated file')} went unread: give the folder.")

"""Writing a file whole, or not at all, and never over an input."""

# ruff: noqa: PTH110, PTH112 (os.path answers False for a name that is too long or forbidden, where Path raises)

import glob
import os
import shutil
import tempfile
from collections.abc import Iterable
from fnmatch import fnmatch
from pathlib import Path

from slotwise.errors import InputError, Place, excerpt
from slotwise.files import was_read

AnyPath = str | os.PathLike[str]


def as_path(path: AnyPath) -> Path:
    if not isinstance(path, str | os.PathLike) or "\0" in os.fspath(path):
        raise InputError(f"{excerpt(path)} is not a path", "Give the name of a file")
    return Path(os.path.expanduser(path))  # noqa: PTH111 (Path's own raises for an unknown user)


def is_same_place(first: Path, second: Path) -> bool:
    """Whether two paths lead to one file, or would once it is written."""
    if os.path.exists(first) and os.path.exists(second):
        return first.samefile(second)
    return os.path.realpath(first) == os.path.realpath(second)


def files_named(path: Path) -> list[Path]:
    """What is there now of a file, a folder or a pattern."""
    pattern = str(Path(glob.escape(str(path)), "*") if os.path.isdir(path) else path)
    if os.path.lexists(path) and not os.path.isdir(path):
        return [path]
    return sorted(map(Path, glob.glob(pattern)))  # noqa: PTH207 (Path.glob takes no absolute pattern)


def refuse_an_input(path: Path, inputs: Iterable[AnyPath] = ()) -> None:
    """`inputs` are files, folders and patterns. A table can forget its files, so any that was read counts too."""
    place, given = Place(str(path)), list(map(as_path, inputs))
    if was_read(path) or any(is_same_place(path, file) for each in given for file in files_named(each)):
        raise InputError("is an input, and inputs are never changed", "Name another file to write", place)
    for each in given:
        if any(_would_take(each, spelling) for spelling in (path, Path(os.path.realpath(path)))):
            cause = f"would become a part of the input {excerpt(each, 200)}, and inputs are never changed"
            raise InputError(cause, "Write it somewhere else", place)


def _would_take(given: Path, new: Path) -> bool:
    if os.path.isdir(given):
        return is_same_place(given, new.parent)
    if os.path.lexists(given) or not fnmatch(new.name, given.name):
        return False
    folders = [given.parent, *map(Path, glob.glob(str(given.parent)))]  # noqa: PTH207
    return any(is_same_place(folder, new.parent) for folder in folders)


def refuse_unwritable(path: Path, makes_folders: bool = False) -> None:
    """What would stop `write_whole`, told before the work is done."""
    folder = Path(os.path.realpath(path)).parent
    while makes_folders and not os.path.lexists(folder):
        folder = folder.parent
    if os.path.exists(path) and not path.is_file():
        reason = "it is not a plain file"
    elif not os.path.isdir(folder):
        reason = "there is no such folder"
    elif not os.access(folder, os.W_OK | os.X_OK):
        reason = "permission denied"
    else:
        return
    raise InputError(f"cannot be written ({reason})", "Choose another place", Place(str(path)))


def refuse_a_used_folder(folder: Path) -> None:
    """What an earlier run left there could be taken for a part of this one."""
    refuse_unwritable(folder / "new", makes_folders=True)
    if folder.is_dir() and any(folder.iterdir()):
        raise InputError("is not empty", "Name a new folder", Place(str(folder)))


def write_whole(path: Path, content: bytes, input_files: Iterable[AnyPath] = (), makes_folders: bool = False) -> None:
    """A failure on the way leaves an earlier file as it was."""
    refuse_an_input(path, input_files)
    refuse_unwritable(path, makes_folders)
    target = Path(os.path.realpath(path))
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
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

"""A user's file as a stream of bytes or text, unpacked on the way."""

import bz2
import gzip
import hashlib
import io
import logging
import lzma
import os
import re
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import islice
from pathlib import Path
from typing import IO, Any, NamedTuple

from bs4.dammit import UnicodeDammit

from slotwise.errors import InputError, Place

MAX_WHOLE_BYTES = 2**30
MAX_RECORD_CHARACTERS = 2**26
MAX_GROWTH, FREE_BYTES = 500, 2**26
"""Past the free bytes, a file may unpack to this many times its size. Histories reach 20 to 200."""

HEAD_BYTES, BLOCK_CHARACTERS = 2**18, 2**22
_ENCODINGS = ["utf-8", "windows-1252"]
_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, tarfile.TarError)

# It would print a complaint about each workbook whose head is looked at as text.
logging.getLogger("bs4.dammit").addHandler(logging.NullHandler())


class ReadFile(NamedTuple):
    """A file, and what `sha256sum` would have printed for it when it was read."""

    path: str
    sha256: str


_listeners: ContextVar[tuple[list[ReadFile], ...]] = ContextVar("listeners", default=())
_states_read: set[tuple[int, ...]] = set()


@contextmanager
def files_read() -> Iterator[list[ReadFile]]:
    """Yields a list that gets each file which is read meanwhile."""
    found: list[ReadFile] = []
    token = _listeners.set((*_listeners.get(), found))
    try:
        yield found
    finally:
        _listeners.reset(token)


def _state(status: os.stat_result) -> tuple[int, ...]:
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


def was_read(path: Path) -> bool:
    """Whether this process has read the file as an input, under any name, and it has not changed since."""
    try:
        return _state(path.stat()) in _states_read
    except OSError:
        return False


@contextmanager
def as_a_new_process() -> Iterator[None]:
    """For one run of the command, whose inputs are only those that it reads itself."""
    earlier = set(_states_read)
    _states_read.clear()
    try:
        yield
    finally:
        _states_read.update(earlier)


def _zstd(stream: IO[bytes]) -> Any:
    import pyarrow  # A config is read without paying for this import.

    return pyarrow.CompressedInputStream(stream, "zstd")


_UNPACKERS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh[1-9]": bz2.open,
    b"\xfd7zXZ": lzma.open,
    b"[(]\xb5\x2f\xfd": _zstd,
}


class _Watched(io.RawIOBase):
    """Reports how much was read, and turns a library's complaint into ours."""

    def __init__(self, stream: Any, name: str, on_read: Callable[[int], None]) -> None:
        self._stream, self._name, self._on_read = stream, name, on_read

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with _plain_damage(self._name):
            size: int = self._stream.readinto(buffer)
        self._on_read(size)
        return size


class _Summed(io.RawIOBase):
    """Takes the checksum of the very bytes that are read, since a history grows and a pipe is read only once."""

    def __init__(self, file: io.BufferedReader) -> None:
        self._file, self._digest = file, hashlib.sha256()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size = self._file.readinto(buffer)
        self._digest.update(memoryview(buffer)[:size])
        return size

    def sha256(self) -> str:
        """What the reader had no use for, such as the end of an archive, counts too."""
        while self.read(BLOCK_CHARACTERS):
            continue
        return self._digest.hexdigest()


@contextmanager
def _plain_damage(name: str) -> Iterator[None]:
    try:
        yield
    except _DAMAGE:
        raise InputError("the packed data is damaged or cut short", "Copy the file again", Place(name)) from None


class UnpackedFile:
    """One unpacked file, to be read once. Its head can be looked at first."""

    def __init__(self, stream: IO[bytes], name: str, on_read: Callable[[int], None]) -> None:
        self.name = name
        self.stream = io.BufferedReader(_Watched(stream, name, on_read), HEAD_BYTES)
        self.head_bytes = self.stream.peek()

    def _decoded_head(self) -> UnicodeDammit:
        is_cut = len(self.head_bytes) == HEAD_BYTES  # perhaps within a character
        return UnicodeDammit(self.head_bytes.rstrip(bytes(range(128, 256)) * is_cut), user_encodings=_ENCODINGS)

    def head(self) -> str:
        return _as_printed(re.sub(r"\r\n?", "\n", self._decoded_head().unicode_markup or ""))

    def whole(self) -> bytes:
        data = io.BytesIO()
        while piece := self.stream.read(BLOCK_CHARACTERS):
            if data.write(piece) and data.tell() > MAX_WHOLE_BYTES:
                cause = f"holds more than {MAX_WHOLE_BYTES >> 30} GiB"
                raise InputError(cause, "Split it into several files", Place(self.name))
        return data.getvalue()

    def blocks(self) -> Iterator[str]:
        """The text, a few million characters of whole lines at a time."""
        text = io.TextIOWrapper(self.stream, self._decoded_head().original_encoding or "utf-8", errors="replace")
        while block := text.read(BLOCK_CHARACTERS):
            rest = text.readline(MAX_RECORD_CHARACTERS)
            if len(rest) == MAX_RECORD_CHARACTERS:
                raise too_long("a line", Place(self.name))
            yield _as_printed(block + rest)


def _as_printed(text: str) -> str:
    """Without what joining files, a terminal's colours or a copy from a web page add to a command's output."""
    text = text.replace("\ufeff", "").replace("\u00a0", " ")
    return re.sub(r"\x1b\[[\d;]*[mK]", "", text) if "\x1b" in text else text


def decoded(data: bytes) -> str:
    return UnicodeDammit(data, user_encodings=_ENCODINGS).unicode_markup or ""


def too_long(what: str, place: Place) -> InputError:
    cause = f"{what} is longer than {MAX_RECORD_CHARACTERS >> 20} MiB"
    return InputError(cause, "Save the command's output again, unchanged", place)


class _Unpacking:
    """One file on disk, with one allowance for all that is packed in it."""

    def __init__(self, name: str, on_read: Callable[[int], None]) -> None:
        self._name, self._on_read, self._packed_bytes, self._unpacked_bytes = name, on_read, 0, 0

    def count_packed(self, size: int) -> None:
        self._packed_bytes += size
        self._on_read(size)

    def count_unpacked(self, size: int) -> None:
        self._unpacked_bytes += size
        if self._unpacked_bytes > max(FREE_BYTES, MAX_GROWTH * self._packed_bytes):
            cause = f"unpacks to more than {MAX_GROWTH} times its size"
            raise InputError(cause, "If that is as it should be, unpack it yourself", Place(self._name))

    def unpacked(self, source: UnpackedFile) -> UnpackedFile:
        for magic, unpacker in _UNPACKERS.items():
            if re.match(magic, source.head_bytes):
                return UnpackedFile(unpacker(source.stream), source.name, self.count_unpacked)
        return source

    def tar_members(self, source: UnpackedFile) -> Iterator[UnpackedFile]:
        with _plain_damage(source.name), tarfile.open(fileobj=source.stream, mode="r|") as archive:
            for member in archive:
                is_plain = member.isfile() and not member.issparse() and not is_hidden(member.name)
                if is_plain and (stream := archive.extractfile(member)):
                    yield self.unpacked(UnpackedFile(stream, f"{source.name}/{member.name}", lambda size: None))

    def zip_members(self, archive: zipfile.ZipFile) -> Iterator[UnpackedFile]:
        for member in archive.infolist():
            if member.is_dir() or is_hidden(member.filename):
                continue
            name = f"{self._name}/{member.filename}"
            if member.flag_bits & 1 or member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise InputError("has a password or an unusual packing", "Unpack it yourself", Place(name))
            with _plain_damage(name), archive.open(member) as stream:
                yield self.unpacked(UnpackedFile(stream, name, self.count_unpacked))


def is_hidden(name: str) -> bool:
    return Path(name).name.startswith((".", "~$"))


def sources_in(path: Path, on_read: Callable[[int], None] = lambda size: None) -> Iterator[UnpackedFile]:
    """The file, or each file of a tar or zip archive. `on_read` is told of the bytes taken from the disk."""
    name = str(path)
    try:
        file = path.open("rb")
    except (OSError, ValueError) as error:
        cause = f"cannot be read ({getattr(error, 'strerror', error)})"
        raise InputError(cause, "Check the path", Place(name)) from None
    with file:
        if stat.S_ISREG((status := os.fstat(file.fileno())).st_mode):
            _states_read.add(_state(status))
        summed: Any = _Summed(file)
        unpacking = _Unpacking(name, on_read)
        source = unpacking.unpacked(UnpackedFile(summed, name, unpacking.count_packed))
        if re.match(rb"(?s).{257}ustar(\0| +\0)", source.head_bytes):
            yield from unpacking.tar_members(source)
        elif source.head_bytes.startswith(b"PK\x03\x04") and (archive := _zip_archive(path)):
            with archive:
                unpacking.count_packed(max(path.stat().st_size - HEAD_BYTES, 0))
                yield from unpacking.zip_members(archive)
        else:
            yield source
        for found in _listeners.get():
            found.append(ReadFile(name, summed.sha256()))


def _zip_archive(path: Path) -> zipfile.ZipFile | None:
    """None for a workbook, which is a zip file too, and for what only looks like one."""
    try:
        archive = zipfile.ZipFile(path)
    except (*_DAMAGE, ValueError, NotImplementedError):
        return None
    if {"[Content_Types].xml", "mimetype"}.isdisjoint(archive.namelist()):
        return archive
    archive.close()
    return None


def checksummed(path: Path) -> ReadFile:
    """The file as it is now."""
    with path.open("rb") as file:
        return ReadFile(str(path), hashlib.file_digest(file, "sha256").hexdigest())


def read_text(path: Path) -> str:
    """The whole text of a file, compressed or not."""
    contents = [source.whole() for source in islice(sources_in(path), 2)]
    text = decoded(b"\0".join(contents))
    if "\0" in text:
        raise InputError("is not a text file", "Save it as plain text, or a table as CSV", Place(str(path)))
    return text

"""A user's file as text."""

import gzip
import zlib
from pathlib import Path

from bs4.dammit import UnicodeDammit

from slotwise.errors import InputError, Place

MAX_FILE_BYTES = 2**31
_GZIP_MAGIC = b"\x1f\x8b"


def read_text(path: Path) -> str:
    """The text of a file, gzipped or not."""
    place = Place(str(path))
    try:
        with path.open("rb") as file:
            data = (gzip.GzipFile(fileobj=file) if file.peek(2).startswith(_GZIP_MAGIC) else file).read(
                MAX_FILE_BYTES + 1
            )
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise InputError("the gzip data is damaged or cut short", "Copy the file again", place) from None
    except OSError as error:
        raise InputError(f"cannot be read ({error.strerror})", "Check the path", place) from None
    if len(data) > MAX_FILE_BYTES:
        raise InputError(f"holds more than {MAX_FILE_BYTES >> 30} GiB", "Give a shorter period", place)
    text = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
    if "\0" in text:
        raise InputError("is not a text file", "Save it as plain text, or a table as CSV", place)
    return text

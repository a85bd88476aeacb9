"""Reading a report back."""

import base64
import html
import re
import zipfile

import pypdf
from bs4 import BeautifulSoup


def squeezed(text):
    """Without what wrapping and typesetting change."""
    return re.sub(r"[\s`\u200b]+", "", text)


def shown_text(path):
    """What a reader of a page sees, but for the charts of a web page."""
    if path.suffix == ".pdf":
        pages = (page.extract_text() for page in pypdf.PdfReader(path).pages)
        return "\n".join(re.sub(r"\n\d+\s*$", "", page) for page in pages)
    return BeautifulSoup(path.read_text(encoding="utf-8"), "html.parser").body.get_text("")


def all_content(path):
    """All that a determined reader could find: markup, pictures, metadata and the members of an archive."""
    raw = path.read_bytes().decode("utf-8", "replace")
    if path.suffix == ".xlsx":
        with zipfile.ZipFile(path) as archive:
            return "".join(f"{name}{archive.read(name).decode()}" for name in archive.namelist())
    if path.suffix == ".pdf":
        reader = pypdf.PdfReader(path)
        xmp = reader.xmp_metadata.stream.get_data().decode() if reader.xmp_metadata else ""
        return f"{raw}{squeezed(shown_text(path))}{reader.metadata}{xmp}{reader.outline}"
    picture = r'base64,([^"]*)'
    return html.unescape(re.sub(picture, lambda found: base64.b64decode(found[1]).decode(), raw))

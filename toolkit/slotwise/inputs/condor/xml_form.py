"""Ads as `-xml` prints them."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple
from xml.parsers import expat

from slotwise.classad.parser import MAX_DEPTH
from slotwise.errors import InputError, Place
from slotwise.files import MAX_RECORD_CHARACTERS, too_long
from slotwise.inputs.condor.ads import SAVE_AGAIN, Ads, AdText
from slotwise.inputs.pasted import NOISE

# Without their prologs, the documents of several schedds fit in one root. In a root, no entity can be declared.
_PROLOG_OR_NOISE = re.compile(rf'<\?xml [^>\n]*\?>|<!DOCTYPE classads SYSTEM "[\w.]*">|^{NOISE.pattern}', re.MULTILINE)
_WORDS = {"un": "undefined", "er": "error", "NaN": 'real("NaN")', "INF": 'real("INF")', "-INF": 'real("-INF")'}


class _Element(NamedTuple):
    attributes: dict[str, str]
    line: int
    texts: list[str]
    children: list[tuple[str, str]]


def read_xml(blocks: Iterable[str], file: str, ads: Ads) -> None:
    ads.add_records(file, _Reader(file).records(blocks))


class _Reader:
    def __init__(self, file: str) -> None:
        self._file = file
        self._open: list[_Element] = []
        self._ads_open = 0
        self._records: list[AdText] = []
        self._parser = expat.ParserCreate()
        self._parser.buffer_text = True
        self._parser.StartElementHandler, self._parser.EndElementHandler = self._start, self._end
        self._parser.CharacterDataHandler = lambda text: self._open[-1].texts.append(text) if self._ads_open else None

    def records(self, blocks: Iterable[str]) -> Iterator[AdText]:
        self._feed("<root>")
        characters_without_ad = 0
        for block in blocks:
            if "<!ENTITY" in block:
                place = Place(self._file, self._line() + block.count("\n", 0, block.index("<!ENTITY")))
                raise InputError("the XML declares an entity, which HTCondor never does", SAVE_AGAIN, place)
            self._feed(_PROLOG_OR_NOISE.sub(lambda found: "\n" * found[0].count("\n"), block))
            characters_without_ad = 0 if self._records else characters_without_ad + len(block)
            if characters_without_ad > MAX_RECORD_CHARACTERS:
                raise too_long("an ad", Place(self._file, self._line()))
            yield from self._records
            self._records.clear()
        self._feed("</root>", is_final=True)
        yield from self._records

    def _line(self) -> int:
        return self._parser.CurrentLineNumber

    def _feed(self, text: str, *, is_final: bool = False) -> None:
        try:
            self._parser.Parse(text, is_final)
        except expat.ExpatError as error:
            cause = f"the XML is damaged or cut short ({expat.ErrorString(error.code)})"
            raise InputError(cause, SAVE_AGAIN, Place(self._file, error.lineno)) from None

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        if len(self._open) > MAX_DEPTH:
            cause = f"the XML nests more than {MAX_DEPTH} levels deep"
            raise InputError(cause, SAVE_AGAIN, Place(self._file, self._line()))
        self._ads_open += tag == "c"
        self._open.append(_Element(attributes, self._line(), [], []))

    def _end(self, tag: str) -> None:
        element = self._open.pop()
        self._ads_open -= tag == "c"
        if self._ads_open:
            self._open[-1].children.append((element.attributes.get("n", ""), _classad_text(tag, element)))
        elif tag == "c":
            self._records.append((element.line, {name: text for name, text in element.children if name}))


def _classad_text(tag: str, element: _Element) -> str:
    text = "".join(element.texts)
    match tag:
        case "a":
            return element.children[0][1] if element.children else "undefined"
        case "s" | "at" | "rt":  # A string has ClassAd escapes already, except for its quotes.
            return '"' + re.sub(r'(\\.)|["\\]', lambda found: found[1] or "\\" + found[0], text) + '"'
        case "b":
            return "true" if element.attributes.get("v") == "t" else "false"
        case "l":
            return "{" + ", ".join(item for _, item in element.children) + "}"
        case "c":
            return "[" + "; ".join(f"{name} = {value}" for name, value in element.children) + "]"
        case "r":
            return _WORDS.get(text, text)
    return _WORDS.get(tag, text.strip())

"""What a report leaves out: names of users and hosts, folders, and config lines that do not bear on the result."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import fields, is_dataclass, replace
from pathlib import PurePath
from typing import Any

import pandas as pd

from slotwise.policy.knobs import canonical, knob_named, unmodelled_topic
from slotwise.policy.policy import Policy
from slotwise.policy.statements import Assignment, Conditional, flattened
from slotwise.studies.result import Inputs
from slotwise.views.document import Block, Chart, Code, Math

_STEMS = {
    "name": "host",
    "machine": "host",
    "recorded_machine": "host",
    "user": "user",
    "Machine": "host",
    "Owner": "user",
    "User": "user",
}
_TOKEN = re.compile(r"\w+(?:[-.]\w+)*")
_NAMES_NOBODY = re.compile(r'(?i)"(x86_64|intel|aarch64|ppc64le|linux|win\w*|osx|kvm|busy|idle|claimed|unclaimed|)"')
_OUR_WORDS = re.compile(
    r"a|all|and|baseline|class|cores?|cpus|default|fragment|idle|in|is|it|jobs?|lost|machines?|memory|no|none|of|on"
    r"|pool|proposal|ram|risk|rounding|scheduling|slots?|stranded|the|to|today|used|users?|work"
)


class Disguise:
    """Replaces each name of the inputs wherever it stands as a word, and each string in an expression."""

    def __init__(self, inputs: Inputs, keep_names: bool) -> None:
        self._bearing = frozenset().union(*map(_bearing_names, inputs.policies.values()))
        self._folders = _folders(inputs)
        self._given: dict[str, str] = {}
        self._strings: dict[str, str] = {}
        self._is_on = not keep_names
        counts = dict.fromkeys(_STEMS.values(), 0)
        for stem, name in _names(inputs) if self._is_on else ():
            if name.lower() not in self._given:
                counts[stem] += 1
                self._given[name.lower()] = f"{stem}{counts[stem]}"
                if stem == "host" and re.match(r"\w*[a-z][\w-]*\.[a-z]", name, re.IGNORECASE):
                    self._given.setdefault(name.lower().partition(".")[0], self._given[name.lower()])
        odd = sorted((name for name in self._given if not _TOKEN.fullmatch(name)), key=len, reverse=True)
        self._pattern = re.compile("|".join([*map(re.escape, odd), _TOKEN.pattern]), re.IGNORECASE)

    def text(self, text: str) -> str:
        if not self._is_on:
            return text
        for folder in self._folders:
            text = text.replace(folder, "")
        text = self._pattern.sub(self._word, text)
        text = re.sub(r"(?<![\w.-])(?!condor_)[\w.-]+\.[\w-]+#(?=\d)", "schedd#", text)
        return re.sub(r"`[^`]*`", lambda code: self._without_strings(code[0]), text)

    def _word(self, found: re.Match[str]) -> str:
        word = found[0].lower()
        if _OUR_WORDS.fullmatch(word) or re.fullmatch(r"[\d.]+", word):  # A name that is a number is hidden as a cell.
            return found[0]
        member = re.fullmatch(r"(.+)(-\d+)", word)
        if word not in self._given and member and member[1] in self._given:
            return self._given[member[1]] + member[2]
        return self._given.get(word, found[0])

    def _without_strings(self, code: str) -> str:
        def replacement(string: re.Match[str]) -> str:
            if _NAMES_NOBODY.fullmatch(string[0]) or re.fullmatch(r'"(host|user)\d+(-\d+)?"', string[0]):
                return string[0]
            return self._strings.setdefault(string[0], f'"text{len(self._strings) + 1}"')

        return re.sub(r'"(?:[^"\\\n]|\\.)*(?:"|(?=`$))', replacement, code) if self._is_on else code

    def blocks(self, blocks: Iterable[Block]) -> list[Block]:
        return list(map(self._block, blocks))

    def _block(self, block: Block) -> Block:
        match block:
            case Chart():
                return replace(
                    block, edit=lambda spec: spec | {key: self.value(spec[key]) for key in ("datasets", "title")}
                )
            case Code(text, True):
                return Code(self._without_strings(self.text("".join(self._bearing_lines(text)))), True)
            case Math(_, text) if (hidden := self._without_strings(self.text(text))) != text:
                return Code(hidden)
            case Math():
                return block
        return self.value(block)

    def value(self, value: Any) -> Any:
        """Every text in it."""
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, list | tuple):
            return [self.value(item) for item in value]
        if isinstance(value, dict):
            return {name: self.value(item) for name, item in value.items()}
        if is_dataclass(value) and not isinstance(value, type):
            return replace(
                value,
                **{each.name: self.value(getattr(value, each.name)) for each in fields(value) if each.name != "style"},
            )
        return value

    def table(self, table: pd.DataFrame) -> pd.DataFrame:
        hidden = {}
        for name in (name for name in table if not pd.api.types.is_numeric_dtype(table[name])):
            cells = {cell: self._cell(name, cell) for cell in table[name].dropna().unique()}
            hidden[name] = table[name].map(cells)
        return table.assign(**hidden)

    def _cell(self, column: str, cell: Any) -> Any:
        if not isinstance(cell, str):
            return cell
        whole = self._given.get(cell.lower()) if column in ("user", "name", "machine", "class") else None
        return whole or self._without_strings(self.text(cell))

    def _bearing_lines(self, text: str) -> Iterator[str]:
        statement = re.compile(r"(?m)^([\w.]+) *(?:@=(\w+)\n(?s:.*?)^@\2$|=.*)\n?|^.*\n?")
        yield from (found[0] for found in statement.finditer(text) if not found[1] or found[1].upper() in self._bearing)


def _names(inputs: Inputs) -> Iterator[tuple[str, str]]:
    for table in inputs.tables.values():
        for column in (column for column in _STEMS if column in table):
            for name in map(str, table[column].dropna().unique()):
                yield from ((_STEMS[column], part) for part in name.split("@") if part.strip())
    yield from (("host", name) for policy in inputs.policies.values() for name in policy.machine_classes if name != "*")
    yield from (("user", name) for name in [inputs.options.get("user")] if name)


def _folders(inputs: Inputs) -> list[str]:
    """Those that the inputs came from. A home folder names its user."""
    files = {each.place.file for policy in inputs.policies.values() for each in flattened(policy.statements)}
    files |= {file for table in inputs.tables.values() for file in table.attrs.get("files", [])}
    folders = {file.removesuffix(PurePath(file).name) for file in files if file}
    return sorted((folder for folder in folders if len(folder) > 1), key=len, reverse=True)


def _bearing_names(policy: Policy) -> frozenset[str]:
    """The knobs that Slotwise knows, and the macros that they lead to."""
    statements = list(flattened(policy.statements))
    values: dict[str, str] = {}
    for each in (each for each in statements if isinstance(each, Assignment)):
        values[each.name.upper()] = f"{values.get(each.name.upper(), '')} {each.value}"
    plain = {name: canonical(name.rpartition(".")[2]) for name in values}
    names = [name for name in values if knob_named(plain[name]) or unmodelled_topic(plain[name])]
    names += re.findall(
        r"\w+", " ".join(each.condition for each in statements if isinstance(each, Conditional)).upper()
    )
    for name in names:
        pattern = r"[\w.]+" if name.endswith(("_ATTRS", "_EXPRS")) else r"(?<=\()[\w.]+"
        names += [
            word for word in dict.fromkeys(re.findall(pattern, values.get(name, "").upper())) if word not in names
        ]
    return frozenset([*names, *map(canonical, names)])

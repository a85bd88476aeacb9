"""Which pseudonym each name gets. Equal names stay equal, and users and hosts keep their order."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from fnmatch import fnmatchcase
from itertools import chain

from slotwise.views.privacy.vocabulary import (
    PLAN_FILE,
    family_parts,
    is_htcondor_value,
    is_htcondor_word,
    is_in_own_phrase,
    is_number,
)

HOST, USER, GROUP, SCHEDD, JOB, FILE, FOLDER = "host", "user", "group", "schedd", "job", "file", "folder"
NAME, TEXT, PATTERN, COMMENT = "name", "text", "pattern", "comment"
_KINDS = (HOST, USER, GROUP, SCHEDD, JOB, FILE, FOLDER, NAME, TEXT, PATTERN, COMMENT)
_USUAL_PATH_PART = re.compile(
    rf"\.?\.?|~|etc|var|usr|lib|libexec|s?bin|condor|config\.d|condor_config(\.local)?|<Environment>|z+-{PLAN_FILE}"
)
_USUAL_ENDING = re.compile(r"(\.(conf|config|local|txt|csv|tsv|xlsx|json|xml|log|swf|parquet|sub|slotwise|gz|zip))*$")


def is_glob(name: str) -> bool:
    return bool(re.search(r"[*?\[]", name))


class NewNameError(Exception):
    """See `Names.with_no_new_name`."""


class Names:
    def __init__(self, known: Mapping[str, Iterable[str]], globs: Sequence[str], listed: Iterable[str] = ()) -> None:
        """`known` has the names whose kind is known, by kind. `globs` are machine classes such as gpu*.

        `listed` are the items of knobs such as GROUP_NAMES, which are the site's even where they are HTCondor's words.
        """
        self.listed = frozenset(listed)
        known = {kind: sorted(set(names)) for kind, names in known.items()}
        everyone = "\n".join(name for names in known.values() for name in names).lower()
        self._stems = {kind: _free_stem(kind, everyone) for kind in _KINDS}
        self._widths = {kind: len(str(len(names))) for kind, names in known.items()}
        self._tags = {glob: f"_c{number:0{len(str(len(globs)))}}" for number, glob in enumerate(globs, 1)}
        self._is_closed = False
        self._counts: Counter[str] = Counter()
        self._spellings: Counter[str] = Counter()
        self._by_folded = {glob.lower(): f"*{tag}*" for glob, tag in self._tags.items()}
        self._by_spelling: dict[str, str] = {}
        self._paths: dict[str, str] = {}
        self._folders: dict[str, str] = {}
        self.real = {f"*{tag}*": glob for glob, tag in self._tags.items()}
        """The name behind each pseudonym."""
        self.pseudonym = re.compile(rf"(?:{'|'.join(self._stems.values())})\d+(?:_c\d+)*|\*_c\d+\*", re.IGNORECASE)
        self._accounts = {
            *known.get(USER, []),
            *(name.partition(".")[0] for name in known.get(GROUP, [])),
            *self.listed,
        }
        self._add_hosts(known.get(HOST, []))
        for kind, names in known.items():
            for name in names:
                self.of(name, kind)

    def _add_hosts(self, hosts: Sequence[str]) -> None:
        """A host's short name stands for it too, unless another has just that name."""
        short_names = {host.partition(".")[0].lower(): host for host in reversed(hosts)}
        for host in hosts:
            self.of(host, HOST)
        for short, host in short_names.items():
            if "@" not in host and not is_number(short):
                self._by_folded.setdefault(short, self.of(host, HOST))

    def knows(self, name: str) -> bool:
        return name.lower() in self._by_folded

    def is_host(self, name: str) -> bool:
        return self._by_folded.get(name.lower(), "").startswith(self._stems[HOST])

    def is_spelt_as_host(self, name: str) -> bool:
        """A class called `memory` does not make `MEMORY` a name."""
        return name in self._by_spelling and self.is_host(name)

    def is_account(self, name: str) -> bool:
        """Whether it names a user, a group, or something inside a group."""
        return name in self._accounts or name.partition(".")[0] in self._accounts

    def is_file(self, name: str) -> bool:
        return name in self._paths

    def is_pseudonym(self, text: str) -> bool:
        return text.lower() in self.real

    def are_in(self, text: str) -> bool:
        """Whether a text holds a pseudonym."""
        return any(map(self.is_pseudonym, self.pseudonym.findall(text)))

    def real_ones_are_in(self, text: str) -> bool:
        """Whether a name stands in a text, other than as a word of one of Slotwise's own phrases."""
        folded = text.lower()
        files = (name.lower() for name in self._paths if self._paths[name] != name)
        found = (name for name in chain(self._by_folded, files) if name in folded)
        places = (each for name in found for each in re.finditer(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])", folded))
        return not all(is_in_own_phrase(folded, *each.span()) for each in places)

    @contextmanager
    def with_no_new_name(self) -> Iterator[None]:
        """Inside it, what would get a new pseudonym raises NewNameError."""
        self._is_closed = True
        try:
            yield
        finally:
            self._is_closed = False

    def spelt(self) -> list[str]:
        """Every name and path so far."""
        return [*self._by_spelling, *self._tags, *self._paths]

    def globs(self) -> list[str]:
        return list(self._tags)

    def of(self, name: str, kind: str) -> str:
        """A name's pseudonym, whatever the name. The parts of slot1@host and user@domain are replaced one by one."""
        if "@" in name and kind not in (PATTERN, COMMENT):
            parts = name.split("@")
            return "@".join(part if re.fullmatch(r"slot[\d_]+", part) else self.of(part, kind) for part in parts)
        if name in self._by_spelling or not name.strip():
            return self._by_spelling.get(name, name)
        if kind == GROUP and "." in name:  # A group stays inside its parent.
            self._by_spelling[name] = ".".join(self.of(part, kind) for part in name.split("."))
            self._by_folded.setdefault(name.lower(), self._by_spelling[name].lower())
            return self._by_spelling[name]
        if (folded := name.lower()) not in self._by_folded:
            self._by_folded[folded] = self._new(name, kind)
        # `==` ignores letter case and `=?=` does not, so Ann and ann get one pseudonym in two spellings.
        self._by_spelling[name] = _in_case(self._by_folded[folded], self._spellings[folded])
        self._spellings[folded] += 1
        return self._by_spelling[name]

    def _new(self, name: str, kind: str) -> str:
        if self._is_closed:
            raise NewNameError
        self._counts[kind] += 1
        pseudonym = f"{self._stems[kind]}{self._counts[kind]:0{self._widths.get(kind, 1)}}"
        if kind == HOST:
            forms = [name.lower(), name.lower().partition(".")[0], f"{name.lower()}-1"]
            matching = (glob for glob in self._tags if any(fnmatchcase(form, glob.lower()) for form in forms))
            pseudonym += "".join(self._tags[glob] for glob in matching)
        self.real[pseudonym] = name
        return pseudonym

    def known(self, name: str) -> str | None:
        """The pseudonym of a name or path that has one, or of a numbered member of a class that has."""
        if all(self.knows(part) or re.fullmatch(r"slot[\d_]+", part) for part in name.split("@")):
            return name if re.fullmatch(r"slot[\d_]+", name) and not self.knows(name) else self.of(name, NAME)
        if name in self._paths:
            return self._paths[name]
        member = re.fullmatch(r"(.+)(-\d+)", name)
        return self.of(member[1], HOST) + member[2] if member and self.is_host(member[1]) else None

    def machine_class(self, name: str) -> str:
        return name if name == "*" else self.known(name) or self.of(name, HOST)

    def job(self, name: str) -> str:
        """A job's number stays, and the schedd before it goes."""
        found = re.fullmatch(r"(?:([^#]*)#)??([\d.#]+)", name)
        if not found:
            return self.of(name, JOB)
        return name if found[1] is None else f"{self.of(found[1], SCHEDD)}#{found[2]}"

    def path(self, path: str) -> str:
        """A file keeps its ending, and files of one folder stay together. Paths such as /etc/condor stay."""
        if path not in self._paths:
            folder, separator, name = path.rpartition("\\" if "/" not in path else "/")
            self._paths[path] = self._folder(folder) + separator + self._file_name(name)
        return self._paths[path]

    def _folder(self, path: str) -> str:
        parent, separator, name = path.rpartition("\\" if "/" not in path else "/")
        if _USUAL_PATH_PART.fullmatch(name):
            return path and self._folder(parent) + separator + name
        if path not in self._folders:
            self._folders[path] = ("/" if path.startswith("/") else "") + self._new(path.removeprefix("/"), FOLDER)
        return self._folders[path]

    def _file_name(self, name: str) -> str:
        if _USUAL_PATH_PART.fullmatch(name):
            return name
        if name.startswith("AUTO_USE_") and name.isidentifier():  # A dump gives such a knob as a template's file.
            return self.identifier(name)
        if name not in self._paths:
            stem = _USUAL_ENDING.sub("", name, count=1)
            self._paths[name] = (self._new(stem, FILE) if stem else "") + name[len(stem) :]
        return self._paths[name]

    def identifier(self, word: str) -> str:
        """A knob, macro, attribute or bare value. HTCondor's part of it stays."""
        if is_number(word) or is_htcondor_word(word) or (is_htcondor_value(word) and not self.knows(word)):
            return word
        if not self.knows(word) and (parts := family_parts(word)):
            is_chosen = parts[0].upper().startswith("GROUP_") or parts[1].lower() in map(str.lower, self.listed)
            return parts[0] + (self.chosen if is_chosen else self.identifier)(parts[1]) + parts[2]
        return self.chosen(word)

    def chosen(self, word: str) -> str:
        """A word that is the site's by where it stands."""
        if word in self._by_spelling:
            return self._by_spelling[word]
        if word.lower() not in self._by_folded:
            self._by_folded[word.lower()] = self._new(word, NAME)
        return self._by_folded[word.lower()].upper() if word.isupper() else self._by_folded[word.lower()]


def _free_stem(kind: str, names: str) -> str:
    """Where a site has a user7 of its own, nobody else may be called so."""
    stem = kind
    while re.search(rf"\b{stem}\d", names):
        stem += "x"
    return stem


def _in_case(pseudonym: str, number: int) -> str:
    """The letters that are capitals spell the number in binary."""
    return "".join(letter.upper() if number >> place & 1 else letter for place, letter in enumerate(pseudonym))

"""The files of a site's folder or archive, each told by its content. Nothing is unpacked onto the disk."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path, PurePath

import pandas as pd

from slotwise.errors import InputError, Place
from slotwise.files import UnpackedFile, files_read, is_hidden
from slotwise.inputs.condor import userprio
from slotwise.inputs.condor.detect import COMMANDS, OtherFormError, form_of
from slotwise.inputs.notes import Remarks
from slotwise.inputs.paths import sources
from slotwise.inputs.readers import Reading
from slotwise.inputs.tables import Kind
from slotwise.policy.dumps import HEADER, Dump, dumps_in
from slotwise.policy.knobs import canonical, knob_named, unmodelled_topic

MAX_FILES, MAX_CONFIG_CHARACTERS = 50_000, 2**28
SLOTS, HISTORY, QUEUE, USERPRIO = "slot ads", "history", "queue", "condor_userprio"
QUEUE_COMMAND = "condor_q -global -allusers -long"

_KINDS: tuple[Kind, ...] = ("jobs", "machines")
_VALUE = r'"?\s*[=:>]\s*(?:<[si]>|")?'
"""Between an attribute's name and its value, in any form of ads."""
_TYPE = re.compile(rf"\bMyType{_VALUE}(\w+)")
_SLOT_TYPES = {"Machine", "Slot", "StartD"}
_DAEMON_TYPES = {"Scheduler", "Negotiator", "Collector", "DaemonMaster", "Submitter", "Defrag", "Grid", "Generic"}
_STATUS = re.compile(rf"\bJobStatus{_VALUE}(\d)")
_VERSION = re.compile(r"\$CondorVersion: (\d+\.\d+\.\d+)")


class SiteFiles:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.found: dict[str, list[str]] = defaultdict(list)
        """The names of the files that hold SLOTS, HISTORY, QUEUE and USERPRIO."""
        self.passed_over: list[str] = []
        self.dumps: list[Dump] = []
        self.plain_configs: dict[str, str] = {}
        self.accounts: list[pd.DataFrame] = []
        self.schedds: dict[str, None] = {}
        """Those that the collector lists."""
        self.schedds_of_jobs: dict[str, None] = {}
        """Those that the first jobs of a file name."""
        self.versions: dict[str, Counter[str]] = defaultdict(Counter)
        """By what states them: the `machines`, the `jobs`, the other `daemons`, or the `tools`."""
        self.readings = {kind: Reading(kind, str(path)) for kind in _KINDS}
        self._texts: dict[str, Dump] = {}
        self._config_characters = 0
        self._files = files_under(path)
        with files_read() as self.checksums, closing(sources(self._files, Remarks())) as members:
            for count, (source, _) in enumerate(members):
                if count == MAX_FILES:
                    raise _too_many(path)
                self._take(source)

    def table(self, kind: Kind) -> pd.DataFrame:
        parts = [SLOTS] if kind == "machines" else [HISTORY, QUEUE]
        if not any(self.found[part] for part in parts):
            self._take_spreadsheets(kind, parts[0])
        return self.readings[kind].table()

    def _take(self, source: UnpackedFile) -> None:
        head, name = source.head(), source.name
        types = set(_TYPE.findall(head))
        if HEADER.search(head):
            self._take_dumps(source)
        elif types and types <= _DAEMON_TYPES:
            self._take_daemons(source)
        elif userprio.is_userprio(head):
            self.accounts.append(userprio.read_accounts(source.blocks(), name))
            self.found[USERPRIO].append(name)
        elif kind := "machines" if types & _SLOT_TYPES else self._kind_of(head, name):
            self.readings[kind].take(source, is_named=True)
            self.versions[kind].update(_VERSION.findall(head))
            if kind == "jobs":
                self.schedds_of_jobs |= dict.fromkeys(re.findall(rf'\bGlobalJobId{_VALUE}([^#"\s]+)#', head))
            for part in _parts_in(head, kind):
                self.found[part].append(name)
        elif version := re.search(rf"(?m)^\s*{_VERSION.pattern}", head):
            self.versions["tools"][version[1]] += 1
        elif re.fullmatch(r"(\s*(#.*\bcondor_q\b.*|-- Schedd: .*|All queues are empty\.?))+\s*", head):
            self.found[QUEUE].append(name)
        elif "\0" not in head and (PurePath(name).parent.name == "config.d" or _is_plain_config(head)):
            self.plain_configs[name] = self._config_text(source)
        else:
            self.passed_over.append(name)

    def _kind_of(self, head: str, name: str) -> Kind | None:
        for kind in _KINDS:
            try:
                if form_of(head, name, kind, has_own_headers=False):
                    return kind
            except OtherFormError:
                continue
        return None

    def _take_dumps(self, source: UnpackedFile) -> None:
        """Machines that have the same config share one text."""
        dumps = list(dumps_in(text := self._config_text(source), source.name))
        self._config_characters -= len(text)
        for dump in dumps:
            first = self._texts.setdefault(dump.digest, dump)
            self._config_characters += len(dump.text) if first is dump else 0
            self.dumps.append(dump if first is dump else replace(dump, text=first.text, file=first.file))
        if not dumps:
            self.passed_over.append(source.name)

    def _config_text(self, source: UnpackedFile) -> str:
        blocks = []
        for block in source.blocks():
            blocks.append(block)
            self._config_characters += len(block)
            if self._config_characters > MAX_CONFIG_CHARACTERS:
                cause = f"the configs are larger than {MAX_CONFIG_CHARACTERS >> 20} MiB"
                raise InputError(cause, "Save them with -summary in the place of -dump", Place(source.name))
        return "".join(blocks)

    def _take_daemons(self, source: UnpackedFile) -> None:
        head = source.head()
        self.versions["daemons"].update(_VERSION.findall(head))
        for ad in head.split("\n\n"):
            if _TYPE.findall(ad) == ["Scheduler"] and (name := re.search(r'(?m)^Name = "(.*)"', ad)):
                self.schedds[name[1]] = None

    def _take_spreadsheets(self, kind: Kind, part: str) -> None:
        """Beside HTCondor's own output a table is more often made from it, so tables are read only in its absence."""
        faults = []
        with closing(sources(self._files, Remarks())) as members:
            for source, _ in members:
                if source.name not in self.passed_over:
                    continue
                try:
                    self.readings[kind].take(source, is_named=True)
                except InputError as error:
                    faults.append(error)
                else:
                    self.passed_over.remove(source.name)
                    self.found[part].append(source.name)
        if not self.found[part]:
            # A fault in one of a table's rows, unlike one in its header, shows that it is the table that was meant.
            if meant := [each for each in faults if not isinstance(each, OtherFormError) and (each.line or 0) > 1]:
                raise meant[0]
            advice = f"Add what `{COMMANDS[kind]}` prints, or run `slotwise import`"
            raise InputError(f"holds no {part}", advice, Place(str(self.path)))


def files_under(path: Path) -> list[Path]:
    """An archive itself, or the files in a folder and its subfolders. Links to other folders are not followed."""
    if not os.path.isdir(path):  # noqa: PTH112 (it never raises)
        return [path]
    files: list[Path] = []
    for folder, subfolders, names in os.walk(path):
        subfolders[:] = [name for name in subfolders if not is_hidden(name)]
        files += filter(Path.is_file, (Path(folder, name) for name in names if not is_hidden(name)))
        if len(files) > MAX_FILES:
            raise _too_many(path)
    return sorted(files)


def _too_many(path: Path) -> InputError:
    return InputError(f"holds more than {MAX_FILES:,} files", "Give a folder with only the site's", Place(str(path)))


def _parts_in(head: str, kind: Kind) -> list[str]:
    if kind == "machines":
        return [SLOTS]
    if re.search(r"\bServerTime\b", head):
        return [QUEUE]
    return list({HISTORY if status in "34" else QUEUE for status in _STATUS.findall(head)}) or [HISTORY]


def _is_plain_config(head: str) -> bool:
    """A submit file has the same form, and so do many programs."""
    if head.startswith("#!") or re.search(r"(?im)^\s*queue\b(?!\s*=)", head):
        return False
    has_template = re.search(r"(?im)^\s*use\s+(role|policy|feature)\s*:", head)
    return bool(has_template) or any(knob_named(name) or unmodelled_topic(name) for name in _names_set(head))


def _names_set(text: str) -> Iterator[str]:
    return (canonical(name.rpartition(".")[2]) for name in re.findall(r"(?m)^[ \t]*([\w.]+)[ \t]*@?=", text))

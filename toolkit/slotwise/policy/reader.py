"""Config text, files and folders to statements, in HTCondor's order. Nothing that a config names is ever run."""

# ruff: noqa: PTH112, PTH113 (os.path answers False for a name that is too long or forbidden, where Path raises)

import hashlib
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from slotwise.errors import NOWHERE, InputError, Place, excerpt
from slotwise.files import files_read, read_text
from slotwise.policy.knobs import default_of
from slotwise.policy.macros import KEPT_DOLLAR, Expansion
from slotwise.policy.prompts import without_prompts
from slotwise.policy.releases import Release
from slotwise.policy.sources import BUILT_IN, ConfigFile, ConfigFolder, Source, folder_in_dump, is_excluded, origins_in
from slotwise.policy.statements import POOL, Assignment, Failure, Include, Omission, Scope, Statement
from slotwise.policy.syntax import Parser
from slotwise.policy.table import UNDECIDED, MacroTable, readable

MAX_FILES = 2000
MAX_CONFIG_BYTES = 2_000_000

_FOLDERS, _FILES, _EXCLUDED = "LOCAL_CONFIG_DIR", "LOCAL_CONFIG_FILE", "LOCAL_CONFIG_DIR_EXCLUDE_REGEXP"
_DUMP_HEADER = re.compile(
    r"^# (Configuration from|\w+ \$CondorVersion|condor_config_val \$|Parameters with names that match)", re.M
)
_OF_AN_AD = re.compile(r'MyType = "\w+"|(QDate|TotalSlotMemory) = [\d.]+')
_GIVE_A_DUMP = "Slotwise never runs programs: give it the output of `condor_config_val -dump` instead"
_NOT_HERE = "it is not here, so it was not read"
_BY_MACHINE = "the name differs between machines, so it was not read"


class ConfigReader:
    """Reads the config of one scope, on top of the `earlier` statements."""

    def __init__(self, release: Release, scope: Scope = POOL, earlier: Iterable[Statement] = ()) -> None:
        self._reads_files = True
        self.statements: list[Statement] = []
        self._release, self._scope, self._root_folder = release, scope, Path()
        self._facts: dict[str, str] = {}
        self._table = MacroTable(release, self._facts)
        self._table.run(earlier)
        self._table.open_include = self._opened
        self._inherited = {knob: self._table.settings.get(knob) for knob in (_FOLDERS, _FILES)}
        self._paths_read: list[Path] = []
        self._characters_read, self._has_text = 0, False
        self._files: list[ConfigFile] = []
        self._folder: ConfigFolder | None = None
        self._later_files: list[str] = []
        self._unread_files: list[str] = []
        self._dump: ConfigFolder | None = None

    def source(self, path: str, release: str) -> Source:
        """What has been read, under the path that was given for it."""
        later, unread = tuple(self._later_files), tuple(self._unread_files)
        if self._folder:
            folder = replace(self._folder, later_files=later, unread_files=unread)
        elif self._dump:
            folder = self._dump
        elif later[1:] or unread or (later and Path(later[0]).name == "condor_config"):
            folder = ConfigFolder(exists=False, later_files=later, unread_files=unread)
        else:  # A file that leads to no other is taken for one of those in config.d.
            folder = ConfigFolder(names=tuple(Path(file).name for file in later), excluded=self._value(_EXCLUDED))
        files, is_dump = tuple(dict.fromkeys(self._files)), self._dump is not None
        return Source(
            path, self._scope, files, is_dump, folder, release, len(self.statements), os.path.realpath(os.curdir)
        )

    def read_text(self, text: str, reads_files: bool = True) -> None:
        self._reads_files = reads_files
        self._add(self._parsed(text, None))
        if reads_files:
            self._read_local()

    def read_path(self, path: Path) -> None:
        """A file or a folder of files, and then the local files and folders that they name."""
        if os.path.isfile(path / "condor_config"):
            self.read_path(path / "condor_config")
            for other in self._listing(path):
                if not any(read.is_relative_to(other.resolve()) for read in self._paths_read):
                    self._leave_out(other.name, "condor_config does not lead to it", Place(str(path)))
            return
        self._root_folder = path if os.path.isdir(path) else path.parent
        self._facts["CONFIG_ROOT"] = str(self._root_folder.resolve())
        # A folder outside /etc is likely a copy, so its path says nothing about the machines.
        self._read(path, str(path) if path.is_relative_to("/etc") else "")
        if not self._has_text and not os.path.isdir(path) and str(path) != os.devnull:
            advice = "Save the config again. For the release's defaults, give no config"
            raise InputError("the config is empty, as when the command that saved it failed", advice, Place(str(path)))
        self._read_local(path)

    def read_copies(self, texts: Mapping[str, str]) -> None:
        """Files of another machine, by name and in order. No file that they name is sought on this one."""
        self._reads_files = False
        for name, text in texts.items():
            self._files.append(ConfigFile(name, hashlib.sha256(text.encode()).hexdigest()))
            self._later_files.append(name)
            self._add(self._parsed(text, name))
        if names := tuple(Path(name).name for name in texts if Path(name).parent.name == "config.d"):
            self._reach_folder("", names, is_listed=True)
        for knob in (_FILES,) if names else (_FOLDERS, _FILES):
            for name in self._local_names(knob):
                self._leave_out(f"{knob} names {readable(name)}", _NOT_HERE, self._table.settings[knob].place)

    def _add(self, statements: Iterable[Statement]) -> None:
        self.statements += self._table.run(statements)

    def _leave_out(self, what: str, reason: str, place: Place) -> None:
        self.statements.append(Omission(f"# {' '.join(what.split())}", reason, place=place, scope=self._scope))

    def _read(self, path: Path, on_machines: str) -> None:
        if not os.path.isdir(path):
            self._later_files.append(str(path))
            self._add(self._file(path))
            return
        listing = self._listing(path)
        self._reach_folder(on_machines, tuple(each.name for each in listing), is_listed=True)
        for file in filter(os.path.isfile, listing):
            self._add(self._file(file))

    def _reach_folder(self, path: str, names: tuple[str, ...] = (), is_listed: bool = False) -> None:
        self._folder = ConfigFolder(path, names=names, is_listed=is_listed, excluded=self._value(_EXCLUDED))
        self._later_files, self._unread_files = [], []

    def _listing(self, folder: Path) -> list[Path]:
        try:
            paths = sorted(folder.iterdir(), key=lambda path: os.fsencode(path.name))
        except OSError as error:
            raise InputError(f"cannot be read ({error.strerror})", "Check the path", Place(str(folder))) from None
        if len(paths) > MAX_FILES:
            raise InputError(f"holds more than {MAX_FILES:,} files", "Give a config's folder", Place(str(folder)))
        pattern = self._value(_EXCLUDED)
        return [path for path in paths if not is_excluded(path.name, pattern)]

    def _read_local(self, root: Path | None = None) -> None:
        """The folders; then the files, each of which may name more; then folders that have been named since."""
        done = {os.path.realpath(root)} if root else set()
        for knob in (_FOLDERS, _FILES, _FOLDERS):
            names = self._local_names(knob)
            while names:
                path = self._root_folder / (name := names.pop(0))
                if os.path.realpath(path) in done:
                    continue
                done.add(os.path.realpath(path))
                place = self._table.settings[knob].place
                if len(done) > MAX_FILES:
                    raise InputError(f"{knob} names more than {MAX_FILES:,} files", "Give a dump instead", place)
                if KEPT_DOLLAR in name or not (os.path.isdir if knob == _FOLDERS else os.path.isfile)(path):
                    reason = _BY_MACHINE if KEPT_DOLLAR in name else _NOT_HERE
                    self._leave_out(f"{knob} names {readable(name)}", reason, place)
                    if knob == _FILES:
                        self._unread_files.append(readable(name))
                    elif not (self._folder and self._folder.is_listed):
                        self._reach_folder("" if KEPT_DOLLAR in name else name)
                    continue
                self._read(path, str(path))
                names = self._local_names(knob) if knob == _FILES else names

    def _local_names(self, knob: str) -> list[str]:
        setting = self._table.settings.get(knob)
        if setting is None or setting is self._inherited[knob]:
            return []
        names = self._value(knob).strip()
        if "|" in names:
            raise InputError(f"{knob} names a program", _GIVE_A_DUMP, setting.place)
        return [names] if UNDECIDED in names else names.replace(",", " ").split()

    def _value(self, knob: str) -> str:
        try:
            return self._table.expansion().of_name(knob) or ""
        except InputError as error:
            raise error.within(knob, self._table.settings[knob].place) from None

    def _file(self, path: Path) -> tuple[Statement, ...]:
        self._paths_read.append(path.resolve())
        if len(self._paths_read) > MAX_FILES:
            raise InputError(f"the config has more than {MAX_FILES:,} files", "Look for a loop", Place(str(path)))
        if os.path.isfile(path):
            _refuse_beyond_limit(path.stat().st_size, Place(str(path)))
        with files_read() as found:
            text = read_text(path)
        self._files.append(ConfigFile(*found[0]))
        return self._parsed(text, str(path))

    def _parsed(self, text: str, file: str | None) -> tuple[Statement, ...]:
        self._characters_read += len(text)
        _refuse_beyond_limit(self._characters_read, Place(file) if file else NOWHERE)
        is_dump = bool(_DUMP_HEADER.search(text))
        statements = Parser(without_prompts(text) if is_dump else text, self._release, file, self._scope).statements()
        self._has_text |= bool(statements if is_dump else text.strip())
        if not is_dump:
            _refuse_ads(statements)
            return statements
        self._dump = _folder_of(text, statements, self._release)
        # A dump holds what its local files set. It is sorted by name, but STARTD.X may build on X.
        kept = [each for each in statements if not (isinstance(each, Assignment) and each.name in (_FOLDERS, _FILES))]
        own_lines = {line for line, origin in origins_in(text).items() if origin != BUILT_IN}
        kept = [
            replace(each, may_be_stock=True)
            if isinstance(each, Assignment) and each.place.line not in own_lines
            else each
            for each in kept
        ]
        return tuple(sorted(kept, key=lambda each: isinstance(each, Assignment) and "." in each.name))

    def _opened(self, include: Include) -> Include:
        name, options = self._table.expansion().of_text(include.source).strip(), include.options.lower().split()
        if "command" in options or name.endswith("|"):
            raise InputError("this `include` names a program", _GIVE_A_DUMP)
        if options not in ([], ["ifexist"], ["ifexists"]):
            raise InputError(f"`include` has no option {excerpt(include.options)}", "Write `include : FILE`")
        folders = (self._root_folder, Path(include.place.file or "").parent)
        path = next((folder / name for folder in folders if self._reads_files and os.path.isfile(folder / name)), None)
        outcome: Statement
        if path:
            return replace(include, statements=self._file(path))
        if KEPT_DOLLAR in name or options:
            outcome = Omission(str(include), _BY_MACHINE if KEPT_DOLLAR in name else _NOT_HERE)
        else:
            outcome = Failure(f"the included file {excerpt(name, 200)} is missing", "Copy it here, or give a dump")
        return replace(include, statements=(replace(outcome, place=include.place, scope=include.scope),))


def _folder_of(dump: str, statements: Iterable[Statement], release: Release) -> ConfigFolder:
    values = {each.name.upper(): each.value for each in statements if isinstance(each, Assignment)}
    expansion = Expansion(lambda name: values.get(name, default_of(name, release)), release.version)
    try:
        folders, files, excluded = (readable(expansion.of_name(knob) or "") for knob in (_FOLDERS, _FILES, _EXCLUDED))
    except InputError:
        return ConfigFolder()
    listed = folders.replace(",", " ").split() if _FOLDERS in values else None
    return folder_in_dump(dump, listed, files.replace(",", " ").split(), excluded)


def _refuse_ads(statements: Iterable[Statement]) -> None:
    """What `-long` prints has the form of a config too."""
    for each in statements:
        if isinstance(each, Assignment) and _OF_AN_AD.fullmatch(f"{each.name} = {each.value}"):
            cause = f"with {each.name}, this is the ad of a slot or a job, not a config"
            raise InputError(cause, "Give config files, or the output of `condor_config_val -dump`", each.place)


def _refuse_beyond_limit(size: int, place: Place) -> None:
    if size > MAX_CONFIG_BYTES:
        raise InputError(f"the config is larger than {MAX_CONFIG_BYTES:,} bytes", "Check that it is a config", place)

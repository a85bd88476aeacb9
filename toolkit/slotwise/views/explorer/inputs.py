"""What the explorer works on, and where it came from: a sample, a case, a site, a saved study, or single files."""

import os
import re
import tarfile
import tempfile
import warnings
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from slotwise.errors import InputError, InputWarning
from slotwise.inputs import samples
from slotwise.inputs.presence import with_presence
from slotwise.inputs.readers import read_jobs, read_machines
from slotwise.policy.policy import Policy
from slotwise.policy.releases import release_in
from slotwise.results import Scenario
from slotwise.saving import as_path
from slotwise.studies.saved import INDEX, Study
from slotwise.studies.site.read import NO_RELEASE, Site

GIVEN, LOADED = "As passed to explore()", "Your files"
POLICY, RELEASE, SITE, STUDY = "policy", "release", "site", "study"
WHOLES = (SITE, STUDY)
"""Each takes the place of all other inputs."""
PARTS = {POLICY: "Config", "machines": "Machines", "jobs": "Jobs"}


@dataclass(frozen=True)
class File:
    """A path to read, or the content of a file that was uploaded or pasted."""

    name: str
    path: str = ""
    content: bytes | None = None
    typed_path: str = ""
    pasted: str = ""
    waiting_change: str = ""
    """For a file that did not come back after a reload: the change that was made on it, as JSON."""

    @classmethod
    def at(cls, text: str) -> "File":
        """A path as it was typed or pasted."""
        path = text.strip().strip("\"'")
        return cls(Path(os.path.abspath(path)).name or path, path, typed_path=text)  # noqa: PTH100 (it never raises)

    @classmethod
    def pasted_as(cls, text: str) -> "File":
        return cls("pasted", content=text.encode(errors="replace"), pasted=text)

    @property
    def can_come_back(self) -> bool:
        """After a reload."""
        return bool(self.typed_path or self.pasted)

    def kind(self, expected: str) -> str:
        """SITE or STUDY, whichever box it was put in. Both can be archives."""
        path = as_path(self.path)
        if not os.path.isfile(path):  # noqa: PTH113 (it never raises)
            return SITE if os.path.isdir(path) else expected  # noqa: PTH112
        try:
            with zipfile.ZipFile(path) as archive:
                return STUDY if INDEX in archive.namelist() else SITE
        except (zipfile.BadZipFile, OSError):
            return SITE if os.access(path, os.R_OK) and tarfile.is_tarfile(path) else expected

    def read(self, part: str, release: str) -> Any:
        if self.content is not None:
            with tempfile.TemporaryDirectory(prefix="slotwise-") as folder:
                (path := Path(folder, self.name)).write_bytes(self.content)
                return File(self.name, str(path)).read(part, release)
        with warnings.catch_warnings(action="ignore", category=InputWarning):  # The page's notes say the same.
            if part == POLICY:
                return Policy.read(self.path, release)
            return read_machines(self.path) if part == "machines" else read_jobs(self.path)


@dataclass(frozen=True, eq=False)
class Inputs:
    choice: str
    """A sample's or a case's name, GIVEN or LOADED."""
    scenario: Scenario
    origins: Mapping[str, str]
    """For each part, in a few words."""
    sample_parts: frozenset[str]
    start: str
    """The choice on which the user's files were laid. LOADED for a site or a study."""
    own_release: str
    """The one that the start came with."""
    release: str = ""
    """The user's own, as typed. A sample's must not pass for it."""
    in_use: Mapping[str, File] = field(default_factory=dict)
    """By part, in the order in which they were loaded."""
    not_in_use: Mapping[str, File] = field(default_factory=dict)
    """Those that were asked for since, and refused."""
    refusals: Mapping[str, str] = field(default_factory=dict)
    """Why such a file, or the release, is not in use."""
    study: Study | None = None
    """The one that was opened. Its seeds and assumptions go with these inputs."""
    site_summary: str = ""
    """What was found in the site that was loaded, and what is missing."""
    machines_as_read: Any = None
    """Those of a file, before the jobs gave their stays."""

    @classmethod
    def of(cls, choice: str, given: Mapping[str, Any], release: str = "") -> "Inputs":
        if choice in samples.cases():
            case, origins = Scenario(*samples.case(choice)), dict.fromkeys(PARTS, f"case {choice}")
            return cls(choice, case, origins, frozenset(PARTS), choice, case.policy.release, release)
        name, given = (samples.DEFAULT, given) if choice == GIVEN else (choice, {})
        parts = {part: given[part] if part in given else getattr(samples, part)(name) for part in PARTS}
        names = {part: getattr(given[part], "attrs", {}).get("sample") if part in given else name for part in PARTS}
        origins = {part: f"synthetic {name}" if name else "as given" for part, name in names.items()}
        if isinstance(given.get(POLICY), Policy):
            release = given[POLICY].release
        scenario, sample_parts = Scenario(**parts), frozenset(part for part in PARTS if names[part])
        return cls(choice, scenario, origins, sample_parts, choice, scenario.policy.release, release)

    @classmethod
    def of_whole(cls, part: str, file: File, typed_release: str = "") -> "Inputs":
        """A site or a study, with its own release. The typed one is for a site that states none."""
        if file.kind(part) == STUDY:
            study = Study.open(file.path)
            scenario, summary = study.baseline, ""
        else:
            study, site = None, _site(file.path, typed_release)
            scenario, summary = site.scenario, site.summary.replace(str(as_path(file.path)), file.name, 1)
        release, origins = scenario.policy.release, dict.fromkeys(PARTS, file.name)
        inputs = cls(LOADED, scenario, origins, frozenset(), LOADED, release, release, {part: file})
        return replace(inputs, study=study, site_summary=summary)

    @property
    def files(self) -> dict[str, File]:
        """The one that was last asked for, for each part."""
        return {**self.in_use, **self.not_in_use}

    @property
    def title(self) -> str:
        distinct = set(self.origins.values())
        each = "; ".join(f"{PARTS[part].lower()}: {origin}" for part, origin in self.origins.items())
        return f"{distinct.pop() if len(distinct) == 1 else each}; HTCondor {self.scenario.policy.release}"

    @property
    def complaints(self) -> list[str]:
        """Each refusal, with what is in use instead."""
        in_use = {**self.origins, RELEASE: self.scenario.policy.release, **dict.fromkeys(WHOLES, self.title)}
        in_use |= {part: f"{file.name}, as before" for part, file in self.files.items() if file.name == in_use[part]}
        return [
            f"{PARTS.get(part, part.capitalize())} not loaded: {reason} In use instead: {in_use[part]}."
            for part, reason in self.refusals.items()
        ]

    @property
    def borrows_config(self) -> bool:
        """Whether the user's own machines or jobs run under a sample's config."""
        return POLICY in self.sample_parts and len(self.sample_parts) < len(PARTS)

    def with_file(self, part: str, file: File) -> "Inputs":
        """The file is read now, even if it was read before."""
        if part in WHOLES:
            return self.of_whole(part, file, self.usable_release)
        if part == POLICY and not self.usable_release:
            raise InputError("the defaults differ between HTCondor releases", "Enter your release, and it will load")
        value = file.read(part, self.usable_release)
        inputs = self._with_part(part, value, file.name)
        if part != POLICY:
            inputs = inputs._with_stays(value if part == "machines" else self.machines_as_read)
        in_use = {**_without(self.in_use, part), part: file}
        return replace(inputs.forgiven(part), choice=LOADED, in_use=in_use)._with_own_config()

    def with_release(self, text: str) -> "Inputs":
        release = release_in(text) if text.strip() else ""
        inputs = replace(self.forgiven(RELEASE), release=release)
        if not release:
            return inputs
        # It corrects the release, and is no upgrade: a dump's lines stay as they are.
        scenario = replace(self.scenario, policy=replace(self.scenario.policy, release=release))
        return replace(inputs, scenario=scenario)._with_own_config()

    def refused(self, part: str, file: File, error: InputError) -> "Inputs":
        # The folder of an upload or a paste is gone, and means nothing to the user.
        reason = str(error) if file.typed_path else re.sub(rf"\S*[/\\](?={re.escape(file.name)})", "", str(error))
        return replace(self, not_in_use={**self.not_in_use, part: file}, refusals={**self.refusals, part: reason})

    def with_refused_release(self, text: str, error: InputError) -> "Inputs":
        return replace(self, release=text, refusals={**self.refusals, RELEASE: str(error)})

    def forgiven(self, part: str) -> "Inputs":
        """Without a refusal, and without the file that was refused."""
        if part not in self.refusals:
            return self
        if part == RELEASE:
            return replace(self, release="", refusals=_without(self.refusals, part))
        return replace(self, not_in_use=_without(self.not_in_use, part), refusals=_without(self.refusals, part))

    @property
    def usable_release(self) -> str:
        return "" if RELEASE in self.refusals else self.release.strip()

    def _with_part(self, part: str, value: Any, origin: str) -> "Inputs":
        return replace(
            self,
            scenario=replace(self.scenario, **{part: value}),
            origins={**self.origins, part: origin},
            sample_parts=self.sample_parts - {part},
            site_summary="",
        )

    def _with_stays(self, as_read: Any) -> "Inputs":
        if as_read is None:
            return self
        scenario = replace(self.scenario, machines=with_presence(as_read, self.scenario.jobs))
        return replace(self, scenario=scenario, machines_as_read=as_read)

    def _with_own_config(self) -> "Inputs":
        """A pool of the user's own runs its release's defaults until it is given a config."""
        if self.borrows_config and self.usable_release:
            return self._with_part(POLICY, Policy(self.usable_release), "stock")
        return self


def _without(by_part: Mapping[str, Any], part: str) -> dict[str, Any]:
    return {name: each for name, each in by_part.items() if name != part}


def _site(path: str, typed_release: str) -> Site:
    try:
        return Site(path)
    except InputError as error:
        if error.cause != NO_RELEASE or not typed_release:
            raise
        return Site(path, typed_release)

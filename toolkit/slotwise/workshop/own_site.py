"""The learner's own site and change, from two files beside the lessons."""

import re
from dataclasses import replace
from pathlib import Path

from slotwise.errors import InputError, Place, excerpt
from slotwise.files import read_text
from slotwise.policy.policy import Policy
from slotwise.results import Scenario
from slotwise.studies.diagnose.diagnose import diagnose
from slotwise.workshop.practice import practice_folder

SITE_FILE, CHANGE_FILE = "my-site.txt", "my-change.txt"
_SETTING = re.compile(r"(?:(today|later)\s*[=:]\s*)?(.*)", re.IGNORECASE)


def my_folder() -> Path:
    """The folder that my-site.txt names as `today`, or else the practice site."""
    if folder := _named_folders().get("today"):
        return folder
    print(f"{SITE_FILE} names no folder yet, so this is the synthetic practice site.")
    return practice_folder()


def my_folders() -> tuple[Path, Path]:
    """The folders that my-site.txt names as `today` and `later`. Unless it has both, those of the practice site."""
    named = _named_folders()
    if missing := [name for name in ("today", "later") if name not in named]:
        print(f"{SITE_FILE} names no folder as `{missing[0]}` yet, so this is the synthetic practice site.")
        return practice_folder(), practice_folder("a-month-later")
    return named["today"], named["later"]


def my_proposal(site: Scenario) -> Policy:
    """The site's policy with the lines of my-change.txt. Until that has some, with the diagnosis's first cure."""
    path = Path(CHANGE_FILE)
    if path.exists() and (change := Policy.read(path, site.policy.release)).statements:
        return replace(site.policy, statements=site.policy.statements + change.statements)
    diagnosis = diagnose(*site)
    for lines, proposal in zip(diagnosis.table["config"], diagnosis.proposals, strict=True):
        if lines and proposal:
            print(f"{CHANGE_FILE} has no lines yet, so this is the first cure of the diagnosis:\n{lines.strip()}")
            return proposal
    print(f"{CHANGE_FILE} has no lines yet, and the diagnosis has none to try. So this is today's policy, unchanged.")
    return site.policy


def with_lines(policy: Policy, lines: str) -> Policy:
    """The policy with more config lines, which win over its own."""
    return replace(policy, statements=policy.statements + Policy.parse(lines, policy.release).statements)


def _named_folders() -> dict[str, Path]:
    path, folders = Path(SITE_FILE), {}
    lines = read_text(path).splitlines() if path.exists() else []
    for number, line in enumerate(map(str.strip, lines), 1):
        setting = _SETTING.fullmatch(line)
        if line.startswith("#") or not setting or not (typed := setting[2].strip("\"'")):
            continue
        folder, which = Path(typed).expanduser(), (setting[1] or "today").lower()
        if which in folders:
            raise InputError(f"`{which}` is named twice", "Keep one of the two lines", Place(str(path), number))
        if not folder.exists():
            advice = "Give its whole path, or its path from the course's folder"
            raise InputError(f"there is no folder {excerpt(typed)}", advice, Place(str(path), number))
        folders[which] = folder
    return folders

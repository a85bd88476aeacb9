"""A name for a plan's file: HTCondor reads it after every file that is there, and it replaces none."""

import hashlib
import os
import re
from collections.abc import Sequence
from pathlib import PurePosixPath

from slotwise.policy.policy import Policy
from slotwise.policy.sources import ConfigFolder, is_excluded

_EARLIER_PLAN = re.compile(r"[-_]slotwise-(\d{3,9})")
_ENDINGS = (".conf", ".config", ".cfg", "")


def plan_number(today: Policy) -> int:
    """One more than any earlier plan's. A line from no file may have come with a plan, so it counts as one."""
    names = (name for source in today.sources for name in source.folder.names)
    numbers = [int(number) for name in names for number in _EARLIER_PLAN.findall(name)]
    return max(numbers, default=0) + 1 + sum(statement.place.file is None for statement in today.statements)


def label(number: int, role: str, rank: int, text: str) -> str:
    """The role keeps apart the files of a host that has two. The digest does so for two plans from one stale config."""
    digest = hashlib.sha256(text.encode(errors="replace")).hexdigest()[:6]
    return f"slotwise-{number:03}-{role}{rank or ''}-{digest}"


def file_name(label: str, folders: Sequence[ConfigFolder]) -> str | None:
    """None if LOCAL_CONFIG_DIR_EXCLUDE_REGEXP lets no such name pass."""
    last = max((name for folder in folders for name in folder.names), key=os.fsencode, default="")
    leading = len(last) - len(last.lstrip("z"))
    stem = re.sub(r"_slotwise-.*", "", last)
    starts = [
        f"{'z' * max(leading, 2)}-",
        f"{'z' * (leading + 1)}-",
        f"{stem}_",
        f"{PurePosixPath(stem).stem}_",
        f"{last}_",
    ]
    names = (start + label + ending for start in starts for ending in (*_ENDINGS, PurePosixPath(last).suffix))
    return next((name for name in names if all(is_read_last(name, folder) for folder in folders)), None)


def is_read_last(name: str, folder: ConfigFolder) -> bool:
    comes_last = all(os.fsencode(name) > os.fsencode(other) for other in folder.names)
    return comes_last and not is_excluded(name, folder.excluded)

"""What a reader has to say about a table. It travels in `DataFrame.attrs`, as text that any format can store."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from slotwise.figures import counted, first_few

_SHOWN_RECORDS = 5


class Remarks:
    def __init__(self) -> None:
        self.notes: list[str] = []
        self.warnings: list[str] = []
        self.left_out: dict[str, list[str]] = defaultdict(list)

    def leave_out(self, job: str, reason: str) -> None:
        self.left_out[reason].append(job)

    def leave_out_where(self, jobs: pd.Series, reasons: Mapping[str, NDArray[np.bool_]]) -> NDArray[np.bool_]:
        """Leaves each job out for the first reason that applies. Returns which jobs stay."""
        stays = np.ones(len(jobs), bool)
        for reason, applies in reasons.items():
            if (leaves := stays & np.asarray(applies)).any():
                self.left_out[reason] += jobs[leaves].tolist()
                stays &= ~leaves
        return stays

    def warn(self, note: str) -> None:
        """A note on a weaker figure, which is also raised as a warning."""
        if note not in self.warnings:
            self.warnings.append(note)
            self.notes.append(note)

    def include(self, other: "Remarks") -> None:
        self.notes += other.notes
        self.warnings += other.warnings
        for reason, jobs in other.left_out.items():
            self.left_out[reason] += jobs

    def omissions(self) -> list[str]:
        return [
            f"The reader left out {counted(len(jobs), 'job')} ({first_few(jobs, _SHOWN_RECORDS)}): {reason}."
            for reason, jobs in self.left_out.items()
        ]

    def attach_to(self, table: pd.DataFrame) -> None:
        table.attrs["notes"] = [*self.omissions(), *dict.fromkeys(self.notes)]
        # One string a reason, because pandas copies attrs deeply on most operations.
        table.attrs["left_out"] = {reason: "\n".join(jobs) for reason, jobs in self.left_out.items()}
        table.attrs["rows_read"] = len(table) + sum(map(len, self.left_out.values()))


def notes_of(table: pd.DataFrame) -> list[str]:
    return list(table.attrs.get("notes", []))


def rows_read_of(table: pd.DataFrame) -> int:
    """How many rows the reader found, with those that it left out."""
    return int(table.attrs.get("rows_read", len(table)))


def left_out_of(table: pd.DataFrame) -> pd.DataFrame:
    """The jobs that the reader left out, each with its reason."""
    rows = [(job, reason) for reason, jobs in table.attrs.get("left_out", {}).items() for job in jobs.split("\n")]
    return pd.DataFrame(rows, columns=["job", "reason"])

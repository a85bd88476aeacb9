"""Which files a table was read from, and whether it still is what they hold."""

import json
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from slotwise.files import ReadFile


@dataclass(frozen=True)
class TableSource:
    """It travels in `DataFrame.attrs` as one string, because pandas copies those deeply on most operations."""

    paths: list[str]
    """As the reader was given them: files, folders and patterns."""
    folder: str
    """The working folder at that time."""
    files: list[ReadFile]
    columns: dict[str, str | None]
    """The reader's `columns`, if a spreadsheet was read with them."""
    fingerprint: int
    is_site: bool = False
    """Whether `read_site` made it, from its one path."""
    stays_from: int | None = None
    """If `with_presence` has changed it since, the fingerprint of the jobs that it went by."""

    @classmethod
    def of(
        cls, table: pd.DataFrame, paths: Iterable[Path], files: list[ReadFile], columns: Mapping[str, str] | None
    ) -> "TableSource":
        return cls(
            list(dict.fromkeys(map(str, paths))), str(Path.cwd()), files, dict(columns or {}), fingerprint(table)
        )

    @classmethod
    def kept_in(cls, table: pd.DataFrame) -> "TableSource | None":
        """pandas hands `attrs` on to a table that was changed, so see `describes` too."""
        try:
            kept = json.loads(table.attrs["source"])
            return cls(**kept | {"files": [ReadFile(*file) for file in kept["files"]]})
        except (KeyError, TypeError, ValueError):
            return None

    def attach_to(self, table: pd.DataFrame) -> None:
        table.attrs["source"] = json.dumps(asdict(self))

    def describes(self, table: pd.DataFrame) -> bool:
        return fingerprint(table) == self.fingerprint


def fingerprint(table: pd.DataFrame) -> int:
    """Of the cells in their order, however pandas stores them. It only has to notice an edit, and to be quick."""
    total = 0
    for name, cells in table.items():
        total = zlib.crc32(str(name).encode(errors="replace"), total)
        total = zlib.crc32(cells.isna().to_numpy().tobytes(), total)
        if pd.api.types.is_numeric_dtype(cells):
            total = zlib.crc32(np.ascontiguousarray(cells.to_numpy(np.float64, na_value=0)).data, total)
        else:
            chunks = pa.chunked_array(pa.array(cells.astype("str").fillna(""))).cast(pa.large_string())
            texts = chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks()
            ends = np.frombuffer(texts.buffers()[1], np.int64)[texts.offset : texts.offset + len(texts) + 1]
            total = zlib.crc32(texts.buffers()[2][ends[0] : ends[-1]], zlib.crc32((ends - ends[0]).data, total))
    return total

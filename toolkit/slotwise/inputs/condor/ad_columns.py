"""Attributes of ads as columns of a table."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from slotwise.classad.tree import Literal
from slotwise.classad.unparser import unparse
from slotwise.errors import InputError, Place
from slotwise.figures import counted, first_few
from slotwise.inputs.condor.ads import PLAIN_STRING, WHOLE, Ads, Array, matches
from slotwise.inputs.notes import Remarks
from slotwise.inputs.tables import EXPRESSION_SUFFIX, Origin

MAX_CELLS = 1_000_000_000

_DTYPES = {bool: "boolean", int: "Int64", float: "Float64", str: "str"}


@dataclass(frozen=True)
class AdOrigin(Origin):
    """Points a fault in a table's row at the ad that the row came from."""

    ads: Ads | None = None
    rows: Array | None = None

    def fault(self, row: int | None, cause: str, next_step: str) -> InputError:
        if self.ads is None or self.rows is None or row is None:
            return InputError(cause, next_step, Place(self.file))
        return InputError(cause, next_step, self.ads.place(self.rows[row]))


def expressions(ads: Ads, name: str, rows: Array, unless: Collection[type] = ()) -> pd.Series:
    """An attribute as ClassAd text, spelled alike for every form. Constants of the types in `unless` are left empty."""
    values = ads.values(name)
    used, codes = np.unique(ads.codes(name)[rows], return_inverse=True)
    trees = (None if code < 0 else ads.tree(name, values, code) for code in used.tolist())
    texts = [
        None if tree is None or (isinstance(tree, Literal) and type(tree.value) in unless) else unparse(tree)
        for tree in trees
    ]
    return _spread(texts, codes)


def attribute_columns(
    ads: Ads, keys: Collection[str], rows: Array, remarks: Remarks, first: Collection[str] = ()
) -> dict[str, pd.Series]:
    """A column for each attribute. Where there are too many, those in `first` and then the commonest are kept."""
    ranked = sorted(keys, key=lambda key: (key not in first, -ads.count(key), key))
    room = MAX_CELLS // max(len(rows), 1)
    if dropped := [ads.names[key] for key in ranked[room:]]:
        remarks.warn(
            f"To save memory, the reader dropped {counted(len(dropped), 'attribute')} ({first_few(dropped, 5)}), the "
            "rarest. If your policy reads one of them, give a shorter period."
        )
    columns = (column for key in sorted(ranked[:room]) for column in _columns(ads, key, rows))
    return {name: cells for name, cells in columns if cells.notna().any()}


def _columns(ads: Ads, key: str, rows: Array) -> Iterator[tuple[str, pd.Series]]:
    name, values, codes = ads.names[key], ads.values(key), ads.codes(key)[rows]
    indices = pa.array(codes, mask=codes < 0)
    if matches(values.texts, WHOLE).all():
        yield name, values.texts.cast(pa.int64()).take(indices).to_pandas(types_mapper=lambda _: pd.Int64Dtype())
    elif matches(values.texts, PLAIN_STRING).all():
        yield name, pd.Series(pc.utf8_slice_codeunits(values.texts, 1, -1).take(indices), dtype="str")
    else:
        used, codes = np.unique(codes, return_inverse=True)
        trees = [None if code < 0 else ads.tree(key, values, code) for code in used.tolist()]
        constants = [
            tree.value if isinstance(tree, Literal) and type(tree.value) in _DTYPES else None for tree in trees
        ]
        texts = [None if tree is None or isinstance(tree, Literal) else unparse(tree) for tree in trees]
        yield name, _spread(constants, codes)
        yield name + EXPRESSION_SUFFIX, _spread(texts, codes)


def _spread(distinct: list[Any], codes: Array) -> pd.Series:
    """Integers are kept apart from reals, since ClassAds divide the two differently."""
    kinds = {type(cell) for cell in distinct if cell is not None} or {str}
    cells = pd.Series(distinct, dtype=_DTYPES[kinds.pop()] if len(kinds) == 1 else object)
    return cells.take(codes).reset_index(drop=True)

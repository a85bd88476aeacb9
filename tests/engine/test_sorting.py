import numpy as np
import pytest

from slotwise.classad.entry_points import entry_point
from slotwise.engine.chance import sort_by


@entry_point
def sort(items, keys, room):
    sort_by(items, keys, len(keys), room)


@pytest.mark.parametrize("count", [0, 1, 128, 129, 3000])
@pytest.mark.parametrize("largest", [1, 300, 2**40, 2**62])
def test_few_keys_and_many_are_sorted_stably(count, largest):
    keys, items = np.random.default_rng(count).integers(-largest, largest, count), np.arange(count)
    sort(items, keys, np.zeros((3, max(count, 256)), np.uint32))
    assert items.tolist() == np.argsort(keys, kind="stable").tolist()

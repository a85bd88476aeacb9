import pytest

import slotwise as sw

KINDS = [
    {"count": 300, "request_memory_mib": "2GB", "runtime_s": ("1 h", "90 min"), "used_share": 0.25, "user": "ann"},
    {"count": 100, "cpus": [4, 8], "runtime_s": 60, "peak_memory_mib": (100, 200), "Project": "cms"},
]


def test_each_kind_gets_what_it_describes():
    jobs = sw.mix(KINDS, days=2)
    first, second = jobs[jobs["user"] == "ann"], jobs[jobs["user"] == "user2"]
    assert (len(first), len(second), set(second["cpus"]), set(second["Project"])) == (300, 100, {4, 8}, {"cms"})
    assert first[["cpus", "request_memory_mib", "peak_memory_mib"]].drop_duplicates().to_numpy().tolist() == [
        [1, 2048, 512]
    ]
    assert first["runtime_s"].between(3600, 5400).all()
    assert second["request_memory_mib"].isna().all()
    assert jobs["submit_s"].is_monotonic_increasing
    assert 86_400 < jobs["submit_s"].max() <= 2 * 86_400
    assert "synthetic" in jobs.attrs["notes"][0]


def test_a_seed_repeats_its_jobs():
    assert sw.mix(KINDS).equals(sw.mix(KINDS))
    assert not sw.mix(KINDS).equals(sw.mix(KINDS, seed=1))


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        ({"runtime_s": 1}, "count"),
        ({"count": 10**9, "runtime_s": 1}, "at most"),
        ({"count": 1}, "runtime_s"),
        ({"count": 1, "runtime_s": "soon"}, "kind 1.*not understood"),
        ({"count": 1, "runtime_s": (9, 1)}, "not a range"),
        ({"count": 1, "runtime_s": -1}, "impossible"),
        ({"count": 1, "runtime_s": 1, "request_memory": 5}, "meant `request_memory_mib`"),
        ({"count": 1, "runtime_s": 1, "used_share": 0.5}, "needs a request"),
    ],
)
def test_a_mistake_is_named(kind, message):
    with pytest.raises(sw.InputError, match=message):
        sw.mix([kind])

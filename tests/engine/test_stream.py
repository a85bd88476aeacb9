"""The stream of jobs behind saturated demand."""

import numpy as np
import pandas as pd

import slotwise as sw
from slotwise.simulation import demand

MACHINES = pd.DataFrame({"name": ["a"], "cpus": 8, "ram_mib": 16000})
RUNTIMES_S = np.random.default_rng(0).uniform(100, 900, 1000)
JOBS = pd.DataFrame({"submit_s": 0.0, "runtime_s": RUNTIMES_S, "cpus": 1, "request_memory_mib": 1000.0})


def replayed(monkeypatch, window):
    """With a history that is long beside the first stream. Also gives the number of streams."""
    streams, simulate = [], demand.simulate
    monkeypatch.setattr(demand, "_FIRST_STREAM_JOBS", 10)
    monkeypatch.setattr(demand, "simulate", lambda *arguments: streams.append(1) or simulate(*arguments))
    return sw.replay(sw.Policy("25.7"), MACHINES, JOBS, "saturated", window).attempts, len(streams)


def test_a_long_history_is_replayed_once(monkeypatch):
    assert replayed(monkeypatch, None)[1] == 1


def test_a_stream_that_was_too_short_at_first_gives_the_same_attempts(monkeypatch):
    window = (0, 300_000)
    expected = sw.replay(sw.Policy("25.7"), MACHINES, JOBS, "saturated", window).attempts
    attempts, streams = replayed(monkeypatch, window)
    assert streams > 1
    pd.testing.assert_frame_equal(attempts, expected)

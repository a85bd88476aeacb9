import numpy as np
import pandas as pd

import slotwise as sw
from slotwise.inputs.tables import checked_jobs
from slotwise.metrics.margins import OtherHistories, clusters_of, upper_bound
from tables import jobs, machine, policy


def test_a_bound_holds_for_the_next_clusters():
    random, clusters, passed = np.random.default_rng(0), pd.Series(np.repeat(np.arange(40), 20)), 0
    for _ in range(200):
        seen, fresh = random.lognormal(7, 0.5, (2, 40))[:, clusters] * random.lognormal(0, 0.02, (2, 800))
        passed += fresh.max() > upper_bound(pd.Series(seen), clusters)
    assert passed <= 4


def test_a_cluster_is_one_users_like_jobs_in_quick_succession():
    history = checked_jobs(jobs([1, 1, 1, 2, 1], user=list("aabaa"), submit_s=[0, 5, 5, 5, 900]))
    today = sw.replay(policy(), machine(8, 8192), history)
    assert pd.factorize(clusters_of(today, history))[0].tolist() == [0, 0, 1, 2, 3]
    assert clusters_of(today, history.assign(ClusterId=7)).nunique() == 3


def test_the_same_peaks_are_riskier_in_clusters_than_one_by_one():
    """Sixteen jobs share a machine, and pass its RAM if they use over 2,048 MiB on average."""
    peaks_mib = np.repeat(np.random.default_rng(0).uniform(1000, 2000, 30), 16)
    overcommitted, node, bounds = policy(MEMORY=65_536), machine(16, 32_768), []
    for users, peaks in ((np.arange(480) // 16, peaks_mib), (np.arange(480), peaks_mib.reshape(30, 16).T.ravel())):
        submits_s = np.arange(480) // 16 * 3700
        history = checked_jobs(jobs([4096] * 480, user=users, submit_s=submits_s, peak_memory_mib=peaks))
        replay = sw.replay(overcommitted, node, history)
        assert not replay.passed_ram.any()
        bounds.append(OtherHistories(replay, history).risk(replay).max())
    assert bounds[0] > 0.01 and bounds[1] == 0

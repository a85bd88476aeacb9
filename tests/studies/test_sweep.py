import os
import signal
import threading
import time

import pandas as pd
import pytest

import slotwise as sw
from slotwise.studies import sweep as sweeping
from tables import jobs, machine, policy

NODE, HISTORY = machine(8, 8192), jobs([2048] * 24, peak_memory_mib=500)
GRID = {"MEMORY": [8192, 12_288, 16_384], "CLAIM_WORKLIFE": [0, -1]}


def swept(**options):
    return sw.sweep(policy(), NODE, HISTORY, GRID, **options)


def test_work_follows_the_jobs_that_fit():
    table = swept().table.query("CLAIM_WORKLIFE == -1")
    assert (table["finished_core_hours"] / table["finished_core_hours"].iloc[0]).tolist() == pytest.approx([1, 1.5, 2])
    assert table["risk_high"].tolist() == [0, 0, 0]


def test_a_macro_can_be_swept_and_a_refused_point_keeps_its_row():
    table = sw.sweep(policy(MEMORY="$(FACTOR:1) * 8192"), NODE, HISTORY, FACTOR=[1, "two"], seeds=1).table
    assert table["error"].notna().tolist() == table["mean_wait_s"].isna().tolist() == [False, True]
    with pytest.raises(sw.InputError, match="spelling"):
        sw.sweep(policy(), NODE, HISTORY, MEMROY=[1])


def test_an_interrupted_sweep_keeps_what_it_has_and_goes_on(monkeypatch, tmp_path):
    whole, measure, calls = swept(), sweeping.measure_point, []

    def interrupted_at_the_third(*arguments):
        calls.append(arguments)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return measure(*arguments)

    monkeypatch.setattr(sweeping, "measure_point", interrupted_at_the_third)
    part = swept(workers=1, checkpoint=tmp_path / "kept")
    assert (part.is_complete, len(part.table)) == (False, 2)
    time.sleep(0.2)  # The point that was under way is called off.
    calls[:] = [None] * 3
    pd.testing.assert_frame_equal(swept(checkpoint=tmp_path / "kept").table, whole.table)
    assert len(calls) == 3 + 4


def test_a_checkpoint_is_for_its_own_inputs_only(tmp_path):
    swept(checkpoint=tmp_path / "kept")
    other = sw.sweep(policy(), NODE, HISTORY.assign(runtime_s=60), GRID, checkpoint=tmp_path / "kept")
    assert other.table["mean_wait_s"].max() < 600
    (tmp_path / "thesis").write_text("Chapter 1")
    with pytest.raises(sw.InputError, match="not a sweep's checkpoint"):
        swept(checkpoint=tmp_path / "thesis")


def test_a_dask_cluster_that_loses_a_worker_gives_the_same_table():
    from distributed import Client, LocalCluster

    grid, killed = {"MEMORY": list(range(8192, 20_000, 512))}, []
    local = sw.sweep(policy(), NODE, HISTORY, grid)
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        processes = client.run(os.getpid)

        def kill_a_worker_that_has_results():
            while not killed and client.status == "running":
                holders = [address for address, keys in client.has_what().items() if len(keys) > 2]
                if holders:
                    os.kill(processes[holders[0]], signal.SIGKILL)
                    killed.append(holders[0])
                time.sleep(0.02)

        threading.Thread(target=kill_a_worker_that_has_results, daemon=True).start()
        remote = sw.sweep(policy(), NODE, HISTORY, grid, client=client)
        assert killed
    pd.testing.assert_frame_equal(remote.table, local.table)


@pytest.mark.parametrize("unmeasured_share", [0, 0.3])
def test_every_study_gives_a_policy_the_same_risk(unmeasured_share):
    """On like machines, each seed has another worst one. An unmeasured job counts at today's larger slot."""
    today, machines = policy(JOB_DEFAULT_REQUESTMEMORY=4096), pd.concat(NODE.assign(name=name) for name in "abcd")
    history = sw.mix([{"count": 300, "runtime_s": (600, 7200), "peak_memory_mib": (200, 1900)}], days=0.5)
    history.loc[: unmeasured_share * 300 - 1, "peak_memory_mib"] = None
    bold = today.updated(JOB_DEFAULT_REQUESTMEMORY=2048, MEMORY="2 * $(DETECTED_MEMORY)")
    risk = sw.risk(bold, machines, history, baseline=today)
    assert 0 < risk.low < risk.high < 1
    compared = sw.compare(today, bold, machines, history, seeds=4).risk
    assert (compared.low, compared.high) == pytest.approx((risk.low, risk.high))
    for table in (
        sweeping.overcommit_sweep(bold, machines, history, [2], baseline=today),
        sw.sweep(bold, machines, history, CLAIM_WORKLIFE=[1200], baseline=today, seeds=4).table,
    ):
        assert table.loc[0, ["risk_low", "risk_high"]].tolist() == pytest.approx([risk.low, risk.high])

import pandas as pd
import pytest

import slotwise as sw
from tables import jobs, machine, policy

POOL = pd.DataFrame({"name": ["small", "big"], "count": [2, 1], "cpus": [4, 16], "ram_mib": [8192, 65_536]})


@pytest.fixture
def read(tmp_path):
    def saved(name, text):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    def reader(**texts):
        paths = {
            role: saved(role, text) if isinstance(text, str) else {name: saved(name, text[name]) for name in text}
            for role, text in texts.items()
        }
        return sw.Policy.read(release="25.7", **paths)

    return reader


def memory(site):
    return sw.slots(site, POOL)["memory_mib"].tolist()


def test_a_knob_counts_only_where_its_daemon_reads_it(read):
    both = "RESERVED_MEMORY = 192\nJOB_DEFAULT_REQUESTMEMORY = 1000\n"
    on_submit, on_execute = read(submit=both), read(execute=both)
    assert (memory(on_submit), memory(on_execute)) == ([8192, 8192, 65_536], [8000, 8000, 65_344])
    assert [sw.explain(site, POOL, "queue").request_memory_mib for site in (on_submit, on_execute)] == [1000, 128]
    assert "read only on execute machines" in sw.slots(on_submit, POOL).attrs["notes"][0]


def test_a_class_has_its_own_config_after_the_common_one(read):
    site = read(path="RESERVED_MEMORY = 192", execute={"big": "RESERVED_MEMORY = $(RESERVED_MEMORY) * 2", "small": "#"})
    assert memory(site) == [8000, 8000, 65_152]


def test_an_edit_can_be_for_one_class():
    site = policy().updated(where="big", MEMORY="2 * $(DETECTED_MEMORY)")
    assert memory(site) == [8192, 8192, 131_072]
    assert {str(scope): text for scope, text in site.fragments(policy()).items()} == {
        "execute machines of class big": "MEMORY = 2 * $(DETECTED_MEMORY)\n"
    }


def test_a_class_that_no_machine_has_is_named():
    notes = sw.slots(policy().updated(where="bgi", MEMORY=1000), POOL).attrs["notes"]
    assert notes == ["No machine is of class `bgi`, so its config has no effect."]


def test_a_folder_is_read_in_the_order_of_its_names_without_backups(tmp_path):
    for name in ("10-a", "9-b", "10-a~", "9-b.rpmsave", ".hidden", "Z", "a"):
        (tmp_path / name).write_text(f"ORDER = $(ORDER) {name}\n")
    assert sw.Policy.read(tmp_path, release="25.7").expand("ORDER").split() == ["10-a", "9-b", "Z", "a"]


@pytest.mark.parametrize(
    ("line", "topic"),
    [
        ("REMOTE_PRIO_FACTOR = 10", "this way of sharing the pool"),
        ("MAX_JOBS_RUNNING = $(DETECTED_MEMORY) / 4", "the hardware of access points"),
        ('RANK = Owner == "ann"', "preemption by rank"),
    ],
)
def test_a_replay_lists_what_it_leaves_out(line, topic):
    notes = sw.replay(policy(line), machine(1, 1000), jobs([100], peak_memory_mib=1)).notes
    assert len(notes) == 1
    assert topic in notes[0]


def test_a_knob_that_every_role_empties_is_in_no_wrong_role(tmp_path):
    (path := tmp_path / "config").write_text("BASE_CGROUP =")
    site = sw.Policy.read(release="25.7", submit=path, execute=path)
    assert not sw.check(site, machine(4, 8192))

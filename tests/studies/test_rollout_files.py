"""Where a plan's lines go, what they are called, and what they leave alone."""

import hashlib
import pickle
from dataclasses import replace

import pandas as pd
import pytest

import slotwise as sw
from recorded import SAMPLES
from slotwise.policy.role_change import RoleChange
from slotwise.studies.rollout import deliveries
from tables import machine, policy

NODE = machine(8, 16_384)
POOL = pd.DataFrame({"name": ["small", "big"], "count": [3, 2], "cpus": [4, 32], "ram_mib": [8000, 64_000]})
DUMP = "# Configuration from machine: node\n"
LISTING = "# Contributing configuration file(s):\n#\t/etc/condor/condor_config\n#\t/etc/condor/config.d/zzz\n"


@pytest.fixture
def read(tmp_path):
    def reader(files, path=None):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(text.replace("HERE", str(tmp_path)))
        return sw.Policy.read(tmp_path / (path or next(iter(files))), "25.7")

    return reader


def texts(plan):
    return dict(zip(plan.files["role"], plan.files["text"], strict=True))


def test_a_policy_knows_its_files(read, tmp_path):
    today = read({"root": "include : more\n", "more": "MEMORY = 1\n"})
    (source,) = pickle.loads(pickle.dumps(today.updated(MEMORY=2).under("24.0"))).sources
    assert source.path == str(tmp_path / "root")
    assert source.files[1] == (str(tmp_path / "more"), hashlib.sha256(b"MEMORY = 1\n").hexdigest())


def test_only_the_line_that_would_lose_goes_to_the_later_file(read, tmp_path):
    root = "LOCAL_CONFIG_DIR = HERE/config.d\nLOCAL_CONFIG_FILE = HERE/local\n"
    today = read({"root": root, "config.d/00": "", "local": "\nMEMORY = 1000\n"})
    plan = sw.rollout(today, today.updated(MEMORY=2000, CLAIM_WORKLIFE=5), NODE)
    assert texts(plan) == {"execute": "CLAIM_WORKLIFE = 5\n"}
    assert (plan.edits["file"][0], plan.edits["text"][0].splitlines()[2]) == (str(tmp_path / "local"), "MEMORY = 2000")
    assert f"{tmp_path / 'local'}, line 2" in plan.notes[0]


def test_a_real_summary_without_a_folder_names_its_last_file():
    today = sw.Policy.read(SAMPLES / "condor_config_val_summary.txt", "25.7")
    plan = sw.rollout(today, today.updated(MEMORY=2000), NODE)
    assert (len(plan.files), plan.edits["file"].tolist()) == (0, ["/etc/condor/policy.conf"])


def test_a_plain_dump_has_the_admin_look_at_the_file_that_comes_later(read):
    today = read({"dump": f"{DUMP}LOCAL_CONFIG_DIR = /etc/condor/config.d\n{LISTING}#\t/etc/condor/local\n"})
    plan = sw.rollout(today, today.updated(MEMORY=2000), NODE)
    assert plan.files["name"][0] > "zzz"
    assert "If it shows the old one, from `/etc/condor/local`, that file wins" in plan.steps["what"][0]


def test_the_name_passes_the_sites_own_exclusions(read, tmp_path):
    root = "LOCAL_CONFIG_DIR = HERE/config.d\nLOCAL_CONFIG_DIR_EXCLUDE_REGEXP = ^([^0-9].*|.*\\.conf)$\n"
    today = read({"root": root, "config.d/90-site.config": "MEMORY = 1000\n"})
    plan = sw.rollout(today, today.updated(MEMORY=2000), NODE)
    assert read({f"config.d/{plan.files['name'][0]}": plan.files["text"][0]}, "root").expand("MEMORY") == "2000"


def test_plans_from_a_config_that_was_not_read_again_replace_nothing_and_keep_their_order():
    first, second = policy(MEMORY=1000), policy(MEMORY=1000).updated(MEMORY=2000)
    pairs = (policy(), first), (first, second), (policy(), policy(MEMORY=3000))
    names = [sw.rollout(*pair, NODE).files["name"][0] for pair in pairs]
    assert names[0] < names[1]
    assert len(set(names)) == 3


def test_a_host_with_two_roles_can_have_both_files():
    today = policy("BASE = 100\nRESERVED_MEMORY = $(BASE)\nJOB_DEFAULT_REQUESTMEMORY = $(BASE)")
    files = sw.rollout(today, today.updated(BASE="$(BASE) * 2"), NODE).files
    assert (files["role"].tolist(), files["name"].nunique()) == (["execute", "submit"], 2)
    assert policy(today.to_config() + "".join(files["text"])).expand("RESERVED_MEMORY") == "100 * 2"


def test_a_class_file_is_right_with_or_without_the_general_one():
    proposal = policy(CLAIM_WORKLIFE=5, STARTD_ATTRS="Rack").updated(where="big", CLAIM_WORKLIFE=9)
    plan = sw.rollout(policy(), proposal, POOL)
    files = texts(plan)
    assert plan.files["name"].tolist() == sorted(plan.files["name"])
    for text in (files["execute:big"], files["execute"] + files["execute:big"]):
        assert (policy(text).expand("CLAIM_WORKLIFE"), policy(text).expand("STARTD_ATTRS").split()) == ("9", ["Rack"])
    assert plan.batches.groupby("role")["machine"].agg(sorted).to_dict() == {
        "execute": ["small-1", "small-2", "small-3"],
        "execute:big": ["big-1", "big-2"],
    }


def test_one_member_of_a_class_gets_both_its_own_edit_and_that_of_its_class():
    proposal = policy().updated(where="big", MEMORY=70_000).updated(where="big-2", CLAIM_WORKLIFE=9)
    assert texts(sw.rollout(policy(), proposal, POOL)) == {
        "execute:big": "MEMORY = 70000\n",
        "execute:big-2": "MEMORY = 70000\nCLAIM_WORKLIFE = 9\n",
    }


def test_only_the_machines_whose_slots_change_are_restarted():
    plan = sw.rollout(policy(), policy(CLAIM_WORKLIFE=5).updated(where="big", MEMORY=70_000), POOL)
    assert sorted(plan.batches.query("takes_effect == 'restart'")["machine"]) == ["big-1", "big-2"]
    assert "on 2 machines" in plan.verdict


def test_a_machine_whose_values_stay_still_gets_the_file():
    plan = sw.rollout(policy(), policy(MEMORY="$(DETECTED_MEMORY) * ($(DETECTED_CPUS) > 4 ? 2 : 1)"), POOL)
    assert "leave out 3 of the execute machines" in plan.steps.set_index("step")["what"]["The other machines"]


def test_a_template_stays_as_typed_and_goes_only_to_its_role():
    line = "use POLICY : Hold_If_Memory_Exceeded\n"
    assert texts(sw.rollout(policy(), policy(line), NODE)) == {"execute": line}


@pytest.mark.parametrize(
    ("knob", "role"), [("DAEMON_LIST", "manager"), ("STARTD_ATTRS", "execute"), ("JOB_TRANSFORM_NAMES", "submit")]
)
def test_a_list_is_extended(knob, role):
    today, proposal = (policy(f"{DUMP}{knob} = MASTER STARTD{more}") for more in ("", " DEFRAG"))
    line = f"{knob} = $({knob}) DEFRAG\n"
    assert texts(sw.rollout(today, proposal, NODE)) == {role: line}
    assert proposal.to_config(since=today) == line


def test_no_daemon_is_stopped_or_started_on_the_wrong_role():
    today = policy("DAEMON_LIST = MASTER COLLECTOR NEGOTIATOR")
    plan = sw.rollout(today, today.updated(DAEMON_LIST="MASTER STARTD DEFRAG"), NODE)
    assert texts(plan)["manager"] == "DAEMON_LIST = $(DAEMON_LIST) DEFRAG\n"
    assert any("lacks COLLECTOR and NEGOTIATOR" in caution for caution in plan.cautions)


def test_defrag_is_taken_out_only_of_the_managers_own_list():
    own, other = (policy(f"DAEMON_LIST = MASTER {daemons} DEFRAG") for daemons in ("COLLECTOR NEGOTIATOR", "STARTD"))
    plan = sw.rollout(own, own.updated(DAEMON_LIST="MASTER COLLECTOR NEGOTIATOR"), NODE)
    assert texts(plan) == {"manager": "DAEMON_LIST = MASTER COLLECTOR NEGOTIATOR\n"}
    assert "manager=PATH" in sw.rollout(other, other.updated(DAEMON_LIST="MASTER STARTD"), NODE).faults[0]


def test_a_proposal_that_is_only_a_part_of_a_config_cuts_no_machine_off():
    today = policy("CONDOR_HOST = cm\nALLOW_WRITE = *.example.org\nuse ROLE : Execute\nRESERVED_MEMORY = 5")
    plan = sw.rollout(today, policy(MEMORY=2000), NODE)
    assert texts(plan) == {"execute": "MEMORY = 2000\nRESERVED_MEMORY = 0\n"}
    assert any("`CONDOR_HOST` and `ALLOW_WRITE`" in caution for caution in plan.cautions)


def test_two_dumps_differ_in_what_was_edited_and_not_in_their_process(read):
    today, proposal = (read({name: f"{DUMP}PID = {pid}\nMEMORY = {pid}\n"}) for name, pid in (("a", 1000), ("b", 2000)))
    assert texts(sw.rollout(today, proposal, NODE)) == {"execute": "MEMORY = 2000\n"}


def test_a_real_dump_on_one_side_only_brings_none_of_the_installation_along():
    dump = sw.Policy.read(SAMPLES.parent / "site" / "config_node02_dump.txt", "25.7")
    for pair in ((policy(), dump), (dump, policy())):
        written = {line.split()[0] for text in sw.rollout(*pair, NODE).files["text"] for line in text.splitlines()}
        assert "RESERVED_MEMORY" in written
        assert written.isdisjoint(["STARTD", "MASTER", "CCB_ADDRESS", "CONDOR_HOST", "LOG", "NETWORK_HOSTNAME", "PID"])


def test_an_unknown_knob_goes_to_every_role_and_is_not_called_harmless():
    plan = sw.rollout(policy(), policy(UPDATE_INTERVAL=60), NODE)
    assert texts(plan) == dict.fromkeys(["execute", "submit", "manager"], "UPDATE_INTERVAL = 60\n")
    assert "`UPDATE_INTERVAL` is not modelled" in plan.verdict
    assert "no running job is lost" not in plan.verdict


def test_a_prefixed_line_is_named_where_it_wins_and_follows_where_it_goes():
    today = policy("STARTD.CLAIM_WORKLIFE = 5")
    assert "`STARTD.CLAIM_WORKLIFE` wins" in " ".join(sw.rollout(today, today.updated(CLAIM_WORKLIFE=9), NODE).cautions)
    text = texts(sw.rollout(today, policy(CLAIM_WORKLIFE=9), NODE))["execute"]
    assert policy(today.to_config() + text).expand("CLAIM_WORKLIFE") == "9"


def test_nothing_wins_over_the_environment(read):
    today = read({"dump": f"{DUMP}MEMORY = 1000\n # at: <Environment>\n{LISTING}"})
    plan = sw.rollout(today, today.updated(MEMORY=2000), NODE)
    assert plan.verdict.startswith("No plan gives this proposal")
    assert "_CONDOR_MEMORY" in plan.verdict
    assert (len(plan.files), len(plan.edits), len(plan.steps), len(plan.batches), plan.fragments) == (0, 0, 0, 0, {})


def test_a_template_that_cannot_be_taken_back_is_named_with_its_place(read):
    today = read({"site.conf": "MEMORY = 1000\nuse POLICY : Desktop\n"})
    assert "site.conf, line 2" in sw.rollout(today, replace(today, statements=today.statements[:1]), NODE).faults[0]


def test_the_check_catches_wrong_lines(monkeypatch):
    monkeypatch.setattr(RoleChange, "lines", lambda *_, **__: list(policy(MEMORY=1).statements))
    assert "`MEMORY` would not be as proposed" in sw.rollout(policy(), policy(MEMORY=2000), NODE).verdict


def test_the_check_catches_a_name_that_is_taken(read, monkeypatch):
    today = read({"config.d/zz.conf": "CLAIM_WORKLIFE = 5\n"}, "config.d")
    monkeypatch.setattr(deliveries, "file_name", lambda *_: "zz.conf")
    faults = sw.rollout(today, today.updated(MEMORY=2000), NODE).faults
    assert "On execute machines, the way back would not restore `CLAIM_WORKLIFE`." in faults

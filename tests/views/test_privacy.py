import os
import random
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import marked_site
import slotwise as sw
from reports import all_content, shown_text, squeezed
from slotwise.results import Inputs, as_result
from slotwise.views.privacy.inputs import Renaming
from slotwise.views.privacy.results import Pseudonyms
from slotwise.views.privacy.vocabulary import _strings_in
from slotwise.views.report_contents import RENAMED
from tables import jobs, machine, policy

pytestmark = pytest.mark.xdist_group("privacy")
SEEDS = int(os.environ.get("SLOTWISE_PRIVACY_SEEDS", 8))


@pytest.fixture(scope="module")
def studies(tmp_path_factory):
    return marked_site.studies(tmp_path_factory.mktemp("site"))


def leaks(path):
    content = all_content(path).lower()
    # An excerpt may end in the middle of a marker.
    found = re.finditer(rf"{marked_site.MARKER}|qz[mar]*\.\.\.|192\.0\.2\.77", content)
    return [content[each.start() - 40 : each.end() + 40] for each in found]


def numbers_in(value):
    if isinstance(value, dict | list):
        return [
            number for item in (value.values() if isinstance(value, dict) else value) for number in numbers_in(item)
        ]
    return [] if isinstance(value, str) else [value]


@pytest.mark.parametrize("study", marked_site.STUDIES)
def test_no_marker_reaches_a_default_report(studies, study, tmp_path):
    result = studies[study]()
    is_variant = "-" in study
    for ending in ("html", "xlsx") if is_variant else ("html", "pdf", "xlsx", "csv", "json"):
        assert not leaks(sw.report(result, tmp_path / f"{marked_site.MARKER}.{ending}"))
    assert marked_site.MARKER in f"{as_result(result)!r}{as_result(result).inputs.files}".lower()


@pytest.mark.parametrize("ending", ["html", "pdf", "xlsx", "csv"])
def test_the_search_would_find_a_marker(studies, ending, tmp_path):
    assert leaks(sw.report(studies["slots"](), tmp_path / f"kept.{ending}", keep_names=True))


@pytest.mark.parametrize("study", marked_site.STUDIES)
def test_the_figures_stay_and_the_names_go_if_the_renamed_inputs_are_refused(studies, study, tmp_path, monkeypatch):
    def refused(*_):
        raise sw.InputError("refused", "Try again")

    result = as_result(studies[study]())
    monkeypatch.setattr(Pseudonyms, "_restudied", refused)
    shown = Pseudonyms(result.inputs).result(result)
    assert numbers_in(shown.to_dict()) == numbers_in(result.to_dict())
    assert marked_site.MARKER not in f"{shown.to_dict()}{shown!r}".lower()


def test_every_study_has_a_marked_site(studies):
    files = (Path(sw.__file__).parent / "views" / "pages").glob("*.py")
    pages = {file.stem for file in files if "def page(" in file.read_text(encoding="utf-8")}
    assert pages <= set(studies) == set(marked_site.STUDIES)


def site_named(users, hosts):
    machines = pd.DataFrame({"name": hosts, "cpus": 8, "ram_mib": [8192, 16384]})
    history = jobs([2000] * 96, peak_memory_mib=1900, user=users * 24)
    today = policy(START=f'Owner != "{users[3]}" || (Activity == "Idle" && Machine == "{hosts[0]}")')
    proposal = today.updated(
        MEMORY="2 * $(DETECTED_MEMORY)", MODIFY_REQUEST_EXPR_REQUESTMEMORY="quantize(RequestMemory, {128})"
    )
    return sw.compare(today, proposal.updated(START=f'$(START) && Owner != "{users[0]}"'), machines, history, seeds=3)


def test_names_that_are_our_words_or_numbers_give_the_same_report_as_any_others(tmp_path):
    awkward = site_named(["128", "idle", "memory", "the"], ["large", "pool"])
    plain = site_named(["ann", "bob", "cyd", "dee"], ["elm", "fir"])
    texts = [shown_text(sw.report(each, tmp_path / "report.html")) for each in (awkward, plain)]
    # The name of a plan's file ends in a digest of its real lines.
    assert len({re.sub(r"-\w{6}\.conf", "", text) for text in texts}) == 1
    assert "quantize(RequestMemory, {128})" in texts[0]
    assert 'Activity == "Idle" && Machine == "host1"' in texts[0]


def random_site(seed):
    """Names that tie, differ only in case, and are read by lists, globs and regular expressions."""
    rng = random.Random(seed)
    users = rng.sample(["Ann", "ann", "bo", "zed", "m.lee", "idle", "77", "user2", "kim@a.org", "o'hara"], 5)
    hosts = rng.sample(["gpu1.a.org", "gpu2.a.org", "Big", "n-1", "n-10", "old.b.org", "host1", "zoo"], 4)
    rules = [
        f'Owner =!= "{rng.choice(users)}"',
        f'Owner != "{rng.choice(users).upper()}"',
        f'!stringListMember(Owner, "{", ".join(rng.sample(users, 2))}")',
        f'regexp("^{rng.choice(hosts)[0].upper()}", Machine, "i")',
        f'!regexp("{rng.choice(users)[-2:]}$", Owner)',
        "TARGET.Project == MY.Serves",
        f'Machine == "{rng.choice(hosts)}"',
        'Owner == "$(BOSS)"',
    ]
    first, second, third = rng.sample(rules, 3)
    site = policy(BOSS="zed", START=f"({first} && {second}) || {third}")
    site = site.updated(where=f"{rng.choice(hosts)[0]}*", MEMORY=3000).updated(
        where=hosts[0].partition(".")[0], NUM_CPUS=1
    )
    machines = pd.DataFrame({"name": hosts, "cpus": 2, "ram_mib": 8192, "Serves": rng.choices(["cms", "LIGO"], k=4)})
    history = jobs([2000] * 40, user=rng.choices(users, k=40), Project=rng.choices(["CMS", "ligo", "x y"], k=40))
    return site, machines, history


@pytest.mark.parametrize("seed", range(SEEDS))
def test_renamed_inputs_replay_as_the_real_ones_do(seed):
    site, machines, history = random_site(seed)
    renaming = Renaming(Inputs.of(site, machines, history))
    real = sw.replay(site, machines, history)
    renamed = sw.replay(renaming.policy(site), renaming.table(machines), renaming.table(history))
    pd.testing.assert_frame_equal(renamed.occupancy, real.occupancy)
    assert set(renamed.jobs["user"]).isdisjoint(history["user"])


def test_a_rule_that_no_renaming_keeps_leaves_the_figures_alone(tmp_path):
    today = policy(START='substr(Machine, 0, 3) == "qzm"')
    proposal = today.updated(MODIFY_REQUEST_EXPR_REQUESTMEMORY="quantize(RequestMemory, {4096})")
    result = sw.compare(today, proposal, machine(8, 16384).assign(name="qzmark"), jobs([2000] * 96), seeds=3)
    path = sw.report(result, tmp_path / "report.html")
    # Slots of 4096 in place of 2048 halve the jobs that fit, and a request of 1 MiB gets 4,095 too many.
    assert "50%" in result.verdict and squeezed(result.verdict) in squeezed(shown_text(path))
    assert "A slot is up to 4,095 MiB above the request" in all_content(path)
    assert not leaks(path)


def test_a_report_runs_no_sweep_or_search_again(studies, tmp_path, monkeypatch):
    results = studies["sweep"](), studies["recommend"]()
    monkeypatch.setattr("slotwise.metrics.testbed.Testbed.tried", lambda *_, **__: pytest.fail("a point was tried"))
    for result in results:
        assert sw.report(result, tmp_path / "report.xlsx").exists()


def test_a_plans_files_keep_their_names(studies):
    plan = studies["rollout"]()
    shown = Pseudonyms(plan.inputs).result(plan)
    assert list(shown.files["name"]) == list(plan.files["name"])
    assert all(name in shown.steps["commands"].iloc[-2] for name in plan.files["name"])


def test_a_pick_stays_valid_and_is_said_to_have_stand_ins(tmp_path):
    today = policy(SiteFactor=2)
    rng = np.random.default_rng(0)
    history = jobs([8192] * 400, peak_memory_mib=rng.uniform(1000, 2000, 400), submit_s=np.arange(400) * 60.0)
    space = {"MEMORY": ["$(SiteFactor) * $(DETECTED_MEMORY)"]}
    result = sw.recommend(today, machine(8, 32768), history, space=space)
    assert result.config == "MEMORY = $(SiteFactor) * $(DETECTED_MEMORY)\n"
    text = shown_text(sw.report(result, tmp_path / "report.html"))
    assert squeezed(f"The pick MEMORY = $(name1) * $(DETECTED_MEMORY) {RENAMED}") in squeezed(text)


@pytest.mark.parametrize(
    ("real", "renamed"),
    [
        ("GROUP_QUOTA_physics", "GROUP_QUOTA_name1"),
        ("MATLAB_LIMIT", "NAME1_LIMIT"),
        ("SLOT_TYPE_2_SUBMIT_REQUIREMENT_Big_REASON", "SLOT_TYPE_2_SUBMIT_REQUIREMENT_name1_REASON"),
        ("cpus=25%, mem=1/4, disk=auto", "cpus=25%, mem=1/4, disk=auto"),
        ("$INT(step,%d) * 1.5e3 + 2GB + $(DETECTED_MEMORY)/2", "$INT(step,%d) * 1.5e3 + 2GB + $(DETECTED_MEMORY)/2"),
        ('TARGET.Rack == "r1" && OpSys == "LINUX"', 'TARGET.name1 == "text1" && OpSys == "LINUX"'),
        ('stringListMember(Owner, "a1, b2")', 'stringListMember(Owner, "text1, text2")'),
        ("/etc/condor/config.d, /srv/ann/x.conf", "/etc/condor/config.d, /folder1/file1.conf"),
        ("10.1.2.3, 10.1.*, 2001:db8::1", "host1, host2, host3"),
        ("if version >= 8.1.6", "if version >= 8.1.6"),
    ],
)
def test_htcondors_part_of_a_line_stays(real, renamed):
    assert Renaming(Inputs({}, {}, {})).code.of(real) == renamed


@pytest.mark.parametrize("ending", ["html", "pdf"])
def test_a_name_that_is_also_a_word_of_htcondor_goes_by_where_it_stands(tmp_path, ending):
    today = policy("GROUP_NAMES = physics, gpu, grid\nGROUP_QUOTA_gpu = 10")
    banned = 'Owner != "nat" && Owner != "mg" && Owner != "20481234" && !regexp("^vm01", Machine, "i")'
    proposal = today.updated(
        START=f'{banned} && OpSys =!= "WINDOWS"', GROUP_NAMES="$(GROUP_NAMES), local", GROUP_QUOTA_gpu=20
    )
    history = jobs([1024] * 8, user="ann", AcctGroup="gpu")
    result = sw.compare(today, proposal, machine(8, 16384), history, seeds=2)
    real, hidden = (
        " ".join(shown_text(sw.report(result, tmp_path / f"{keep}.{ending}", keep_names=keep)).lower().split())
        for keep in (True, False)
    )
    for name in ('"nat"', '"mg"', "20481234", "vm01", "quota_gpu", "gpu, grid", ", local"):
        assert name in real and name not in hidden
    assert 'opsys =!= "windows"' in hidden and ', "i")' in hidden


def test_the_inputs_are_studied_again_only_for_a_word_in_doubt(tmp_path, monkeypatch):
    studied, restudied = [], Pseudonyms._restudied
    monkeypatch.setattr(Pseudonyms, "_restudied", lambda *given: studied.append(given) or restudied(*given))
    sw.report(site_named(["ann", "bob", "cyd", "dee"], ["elm", "fir"]), tmp_path / "report.html")
    assert not studied
    sw.report(site_named(["ann", "bob", "cyd", "work"], ["elm", "fir"]), tmp_path / "report.csv")
    assert studied


def test_only_the_strings_of_a_module_give_its_words():
    source = """
def one(two):
    \"\"\"Three "four".\"\"\"
    # five "six"
    return f"Kept {seven(eight, 'too')}\\nhere " 'and `a ' "b`", b"nine", table.assign(new_column=ten, eleven=12)
"""
    found = _strings_in(source)
    assert found.split() == ["Kept", "too", "here", "and", "`a", "b`", "new_column"] and "`a b`" in found


def test_a_class_that_is_named_by_a_word_of_htcondor_goes_even_with_no_second_study():
    allowed = Renaming(Inputs.of(policy(), machine(8, 8192).assign(name="desktop"))).allowed
    assert allowed.sentence("On desktop, `MEMORY` (class `desktop`).") == "On host1, `MEMORY` (class `host1`)."


@pytest.mark.parametrize("count", [1, 9])
def test_classes_that_are_named_by_our_words_give_the_same_lines_and_plan_as_any_others(count):
    def shown(first, second, third):
        machines = pd.DataFrame({"name": [first, second, third], "count": count, "cpus": 8, "ram_mib": 16384})
        proposal = policy(MEMORY=5000).updated(where=second, MEMORY=4096).updated(where=third, MEMORY=9000)
        plan = sw.rollout(policy(), proposal, machines)
        tables = Pseudonyms(plan.inputs).result(plan).tables()
        text = "".join(tables[name].to_csv() for name in ("changes", "files", "steps"))
        return re.sub(r"-\w{6}\.conf|'", "", text).splitlines()

    plain = shown("elm", "fir", "oak")
    assert shown("execute", "gpu", "large memory") == plain
    assert count == 1 or "under `# execute:host2` below" in "".join(plain)

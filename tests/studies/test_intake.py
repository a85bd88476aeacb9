import pandas as pd
import pytest

import slotwise as sw
from slotwise.inputs.tables import checked_jobs
from slotwise.model import queue_ads
from slotwise.model.default_users import find_default_users
from slotwise.model.intake import queued

DOUBLE = "EVALSET RequestMemory RequestMemory * 2"
CAP = "EVALSET RequestMemory min({RequestMemory, 4000})"


def policy(config="", release="25.7", **transforms):
    blocks = "".join(f"JOB_TRANSFORM_{name} @=end\n{text}\n@end\n" for name, text in transforms.items())
    return sw.Policy.parse(f"JOB_TRANSFORM_NAMES = {' '.join(transforms)}\n{blocks}{config}", release)


def rule(test, extra=""):
    return f"SUBMIT_REQUIREMENT_NAMES = Size\nSUBMIT_REQUIREMENT_Size = {test}\n{extra}\n"


def table(requests, **columns):
    return checked_jobs(
        pd.DataFrame({"submit_s": 0, "runtime_s": 60, "cpus": 1, "request_memory_mib": requests, **columns})
    )


def intake(its_policy, jobs, baseline=None):
    result = queued(its_policy.config, jobs, baseline and baseline.config, sw.Assumptions())
    checked_jobs(result.jobs)
    return result


def cells(column):
    return [None if pd.isna(cell) else cell for cell in column]


def requests(result):
    return cells(result.jobs["request_memory_mib"])


def test_without_rules_the_table_is_handed_on_as_it_is():
    jobs = table([1000, None])
    result = intake(policy(), jobs)
    assert result.jobs is jobs
    assert (cells(result.rejections), list(result.used_default), result.notes) == ([None, None], [False, True], [])


def test_transforms_run_in_order_on_the_default_too_and_leave_the_input_alone():
    jobs = table([1000, 3000, None])
    assert requests(intake(policy(a=DOUBLE, b=CAP), jobs)) == [2000, 4000, 256]
    assert requests(intake(policy(b=CAP, a=DOUBLE), jobs)) == [2000, 6000, 256]
    assert cells(jobs["request_memory_mib"]) == [1000, 3000, None]


def test_a_rule_that_only_fills_in_a_missing_request_never_fires():
    assert requests(intake(policy(a="DEFAULT RequestMemory 4096"), table([None]))) == [None]
    no_default = policy("JOB_DEFAULT_REQUESTMEMORY = undefined", a="DEFAULT RequestMemory 4096")
    assert requests(intake(no_default, table([None, 5]))) == [4096, 5]


def test_a_transform_reads_and_sets_any_attribute():
    text = """REQUIREMENTS Owner == "ann" && Share / 2 == 1
        SET RequestCpus RequestMemory / 1000
        SET Tag "big"
        SET Share Tag"""
    jobs = intake(policy(a=text), table([3000] * 3, user=["ann", "bo", "ann"], Share=[3, 3, None])).jobs
    assert [cells(jobs[name]) for name in ("cpus", "Tag", "Share", "Share_expr")] == [
        [3, 1, 1],
        ["big", None, None],
        [None, 3, None],
        ["Tag", None, None],
    ]


def test_a_transform_sees_and_edits_the_requirements_that_condor_submit_wrote():
    jobs = table([1000], requirements_expr=["A || B"])
    extended = intake(policy(a="SET Requirements $(MY.Requirements) && HasBig"), jobs).jobs
    assert cells(extended["requirements_expr"]) == ["(A || B) && TARGET.Memory >= RequestMemory && HasBig"]


def test_a_temporary_macro_outlasts_its_transform():
    chain = policy(a="EVALMACRO half RequestMemory / 2", b="SET RequestMemory $(half)")
    assert requests(intake(chain, table([1000, 3000]))) == [500, 1500]


def test_a_transform_is_tried_once_for_each_distinct_input(monkeypatch):
    calls, real = [], queue_ads.apply_transform
    monkeypatch.setattr(queue_ads, "apply_transform", lambda *given: calls.append(1) or real(*given))
    result = intake(policy(a=DOUBLE), table([1000, 2000] * 500, submit_s=range(1000)))
    assert requests(result) == [2000, 4000] * 500
    assert len(calls) <= 3


def test_recorded_jobs_are_not_transformed_twice_but_a_new_default_is():
    text = f"{DOUBLE}\nEVALSET RequestCpus RequestCpus + 1"
    today = policy(a=text)
    result = intake(today.updated(JOB_DEFAULT_REQUESTMEMORY=1500), table([2000, None], cpus=2), today)
    assert (requests(result), cells(result.jobs["cpus"]), result.notes) == ([2000, 3000], [2, 2], [])


def test_what_follows_from_a_new_default_changes_with_it():
    today = policy(a="EVALSET RequestCpus (RequestMemory + 1999) / 2000")
    result = intake(today.updated(JOB_DEFAULT_REQUESTMEMORY=5000), table([None]), today)
    assert cells(result.jobs["cpus"]) == [3]


def test_an_old_cap_still_binds_after_a_new_transform():
    assert requests(intake(policy(new=DOUBLE, cap=CAP), table([1000, 3000]), policy(cap=CAP))) == [2000, 4000]


@pytest.mark.parametrize(
    ("proposal", "expected"), [(policy(), 6000), (policy(a=CAP), 4000), (policy("N = 3", a="EVALSET X $(N)"), 6000)]
)
def test_a_removed_or_changed_transform_cannot_be_undone(proposal, expected):
    result = intake(proposal, table([6000]), policy("N = 2", a="EVALSET X $(N)"))
    assert requests(result) == [expected]
    assert "cannot undo the baseline's JOB_TRANSFORM_a" in result.notes[0]


@pytest.mark.parametrize(
    ("text", "presumed"),
    [
        (DOUBLE, [False, True, False]),
        ("REQUIREMENTS RequestMemory == 128\nSET RequestMemory 2000", [False, False, True]),
        ("SET RequestMemory 2000", [False, False, False]),
        ("SET Other 1", [True, False, False]),
    ],
)
def test_default_users_are_told_by_the_transformed_default(text, presumed):
    assert list(find_default_users(table([128, 256, 2000]), policy(a=text)).presumed) == presumed


@pytest.mark.parametrize("text", ["REQUIREMENTS RequestMemory > $(LIMIT)\nSET RequestMemory 1", "[ set_A = ", ""])
def test_a_transform_that_the_schedd_cannot_load_is_ignored_aloud(text):
    result = intake(policy("LIMIT = 5", a=text), table([1000]))
    assert requests(result) == [1000]
    assert result.notes[0].startswith("The schedd ignores JOB_TRANSFORM_a")


def test_a_transform_that_breaks_off_fails_the_submission():
    result = intake(policy(a="if $(MY.RequestMemory) > 2000\nSET RequestMemory 2000\nendif"), table([3000, 1000]))
    assert requests(result)[0] == 2000
    admitted, rejected = cells(result.rejections)
    assert admitted is None and rejected.startswith("JOB_TRANSFORM_a fails")


def test_releases_before_transforms_ignore_them():
    result = intake(policy(release="8.2", a=DOUBLE), table([1000]))
    assert requests(result) == [1000]


def test_submit_requirements_judge_the_transformed_job():
    reason = 'SUBMIT_REQUIREMENT_Size_REASON = strcat(RequestMemory, " is too much")'
    result = intake(policy(rule("JOB.RequestMemory <= 4000", reason), a=DOUBLE), table([2000, 2001, None]))
    assert cells(result.rejections) == [None, "SUBMIT_REQUIREMENT_Size is not met: 4002 is too much", None]


@pytest.mark.parametrize(
    ("config", "rejected"),
    [
        (rule("RequestMemory <= 4000", "SUBMIT_REQUIREMENT_Size_IS_WARNING = true"), [False, False]),
        (rule("MY.RequestMemory <= 4000"), [True, True]),
        (rule("Project =!= undefined && RequestMemory <= 4000"), [False, True]),
        (rule("RequestMemory <= 4000 || IsBig =?= true"), [False, True]),
        ("SUBMIT_REQUEST_MISSING_UNITS = error", [True, False]),
        ("SUBMIT_REQUEST_MISSING_UNITS = error\nJOB_DEFAULT_REQUESTMEMORY = 1G", [False, False]),
    ],
)
def test_who_is_rejected(config, rejected):
    assert list(intake(policy(config), table([None, 5000])).rejections.notna()) == rejected


def test_recorded_jobs_have_passed_the_baselines_requirements():
    today = policy(rule("RequestMemory <= 4000"))
    result = intake(today.updated(JOB_DEFAULT_REQUESTMEMORY=5000), table([None, 8000]), today)
    assert list(result.rejections.notna()) == [True, False]


def test_the_baselines_additions_are_taken_off_where_the_policy_differs():
    today = policy("APPEND_REQUIREMENTS = Old\nDEFAULT_RANK = Mips\nAPPEND_RANK = 5\nSUBMIT_ATTRS = Site\nSite = 1")
    jobs = table(
        [1, 2],
        requirements_expr="Own && Old && TARGET.Memory >= RequestMemory",
        rank_expr=["Mips + 5", "KFlops + 5"],
        Site=[1, 7],
    )
    assert intake(today, jobs, today).jobs is jobs
    bare = intake(policy(), jobs, today).jobs
    assert [cells(bare[name]) for name in ("requirements_expr", "rank_expr", "Site")] == [
        ["Own", "Own"],
        [None, "KFlops"],
        [None, 7],
    ]


MAPPED = 'userMap("Projects", Owner)'


@pytest.mark.parametrize(
    ("test", "transforms"),
    [
        (f"{MAPPED} isnt undefined", {}),
        ("MY.TotalRunningJobs < 1000", {}),
        ("Project isnt undefined", {"Map": f"EVALSET Project {MAPPED}"}),
        ('Project == "a"', {"Map": f'EVALMACRO found {MAPPED}\nSET Project "$(found)"'}),
        ("Project =?= 1", {"Map": f"REQUIREMENTS {MAPPED} isnt undefined\nSET Project 1"}),
    ],
)
def test_what_cannot_be_known_is_assumed_and_named(test, transforms):
    site = policy(rule(f"RequestMemory < 4000 && {test}"), **transforms)
    result = intake(site, table([1000, 5000]))
    assert result.rejections.notna().tolist() == [False, True]
    told = sw.explain(site, pd.DataFrame([{"name": "n", "cpus": 1, "ram_mib": 2000}]), "request_memory = 1000\nqueue")
    assert told.table["fits"].all()
    for notes in (result.notes, told.notes):
        assert any("SUBMIT_REQUIREMENT_Size reads" in note and "cannot know" in note for note in notes)


def test_a_forced_request_wins_except_where_the_history_shows_otherwise():
    site = policy("RequestMemory = 8192\nSUBMIT_ATTRS = +RequestMemory")
    assert requests(intake(site, table([1000]))) == [8192]
    assert requests(intake(site, table([1000]), baseline=site)) == [1000]


@pytest.mark.parametrize("knob", ["JOB_DEFAULT_REQUESTDISK", "SUBMIT.JOB_DEFAULT_REQUESTDISK"])
def test_a_default_for_disk_counts_with_or_without_its_prefix(knob):
    result = intake(sw.Policy.parse(f"{knob} = 5000", "25.7"), table([100]))
    assert cells(result.jobs["request_disk_kib"]) == [5000]

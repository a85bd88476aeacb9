import re
import shutil
from dataclasses import replace
from pathlib import Path

import nbformat
import pytest
from typer.testing import CliRunner

import slotwise as sw
from exercise_answers import MISTAKES, RIGHT
from slotwise.bundled import NOTEBOOKS
from slotwise.cli import app
from slotwise.workshop import check_answer, my_folder, my_folders, my_proposal, practice_folder
from slotwise.workshop.exercises import EXERCISES
from slotwise.workshop.practice import PERIODS
from small_site import slotwise

LESSONS = NOTEBOOKS / "workshop"


@pytest.mark.parametrize("exercise", EXERCISES)
def test_other_right_answers_pass_and_nonsense_does_not(exercise):
    assert [check_answer(exercise, answer).hint for answer in RIGHT[exercise]] == [None] * len(RIGHT[exercise])
    assert all(check_answer(exercise, odd).hint for odd in ("", " ", "no idea (", "Unknown", '"text"', "-1", "true"))


@pytest.mark.parametrize("exercise", EXERCISES)
def test_a_hint_names_each_likely_mistake(exercise):
    assert len(MISTAKES[exercise]) >= 5
    for answer, words in MISTAKES[exercise].items():
        assert words in (check_answer(exercise, answer).hint or "passed"), answer


@pytest.mark.parametrize("answer", ["$(DETECTED_MEMORY) - 1GB", "3 / 2 * $(DETECTED_MEMORY) / 4", "1048576", "2"])
def test_a_hint_on_vms_speaks_only_of_the_lessons_pcs(answer):
    assert not re.search("node|64,?364", check_answer("vm_budget", answer).hint)


def test_the_capstone_takes_what_the_verdict_calls_20_percent():
    today, machines, jobs = (part("overcommit") for part in (sw.samples.policy, sw.samples.machines, sw.samples.jobs))
    [line] = RIGHT["capstone"]
    result = sw.compare(today, today.updated(MEMORY=line.partition("= ")[2]), machines, jobs)
    assert "20% more work" in result.verdict
    assert result.figure("finished_core_hours")["relative"] < 0.2


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    return tmp_path_factory.mktemp("course")


@pytest.fixture
def course(written, monkeypatch):
    monkeypatch.chdir(written)
    for name in ("my-site.txt", "my-change.txt"):
        shutil.copy(LESSONS / name, written)


def test_the_practice_site_shows_what_the_lessons_say(course):
    today, later, half_done, old = (
        sw.read_site(practice_folder(period)) for period in ("today", "a-month-later", "half-done", "last-year")
    )
    diagnosis = sw.diagnose(*today)
    assert diagnosis.standing == "checked"
    assert set(diagnosis.table["cause"]) == {"users who ask for too much", "the default request", "rounding"}
    assert (diagnosis.table["config"] == "").sum() == 1
    assert sw.verify(today, later).judgement == "as predicted"
    found = sw.verify(today, half_done)
    assert found.judgement == "not in effect"
    assert (
        check_answer("machines_to_restart", " ".join(found.machines.query("in_effect == 'no'")["machine"])).hint is None
    )

    assert "quantum" in sw.backtest(*old).verdict
    slots_mib = old.jobs.groupby("request_memory_mib")["recorded_slot_mib"].median()
    assert slots_mib.to_dict() == {2100: 3072, 4096: 6144, 16384: 18432}
    mended = old.policy.updated(MODIFY_REQUEST_EXPR_REQUESTMEMORY=RIGHT["last_years_rounding"][0])
    assert sw.backtest(mended, old.machines, old.jobs).agrees


def test_the_practice_sites_changes_do_what_the_lessons_say(course):
    site = sw.read_site(practice_folder())

    def tried(jobs=site.jobs, **knobs):
        return sw.compare(site, sw.Scenario(site.policy.updated(**knobs), site.machines, jobs), seeds=5)

    assert tried(JOB_DEFAULT_REQUESTMEMORY=1024).figure("attempts_killed")["proposal"] > 200
    assert tried(JOB_DEFAULT_REQUESTMEMORY=1536).judgement == "better"
    waits_s = tried(SLOT_WEIGHT=RIGHT["slot_weight"][0]).by_group.set_index("group")["difference"]
    assert waits_s["physics"] < 0 < waits_s["genomics"]
    overcommit = {"MEMORY": "1.5 * $(DETECTED_MEMORY)"}
    assert tried(**overcommit).risk.high == 0
    assert tried(sw.advise(*site, by="group").followed(site.jobs), **overcommit).risk.high > 0.1


def test_a_change_that_missed_most_machines_is_the_cause_of_the_mismatch(course, monkeypatch):
    stale = ("large1", "large2", "large3", "large4")
    monkeypatch.setitem(PERIODS, "barely", replace(PERIODS["half-done"], not_restarted=stale))
    result = sw.verify(*(sw.read_site(practice_folder(period)) for period in ("today", "barely")))
    assert "the likely cause: a change that is only partly in effect" in result.verdict


@pytest.mark.parametrize("line", ["today = my pool", 'TODAY="my pool"', "my pool", "\ufefftoday: ./my pool/ \r"])
def test_the_learners_folder_is_named_once(course, capsys, line):
    assert my_folder() == practice_folder()
    assert "synthetic" in capsys.readouterr().out
    for folder in ("my pool", "after"):
        Path(folder).mkdir(exist_ok=True)
    Path("my-site.txt").write_text(f"{line}\n# later = elsewhere\nlater =\n")
    assert my_folder() == Path("my pool")
    assert my_folders() == (practice_folder(), practice_folder("a-month-later"))
    Path("my-site.txt").write_text(f"{line}\nlater = after\n")
    assert my_folders() == (Path("my pool"), Path("after"))


def test_a_folder_that_is_not_there_is_not_taken_for_the_practice_site(course):
    Path("my-site.txt").write_text("# mine\ntoday = poll\n")
    with pytest.raises(sw.InputError, match=r"my-site.txt, line 2.*no folder `poll`"):
        my_folder()


def test_the_learners_change_is_the_first_cure_until_they_write_one(course):
    site = sw.read_site(practice_folder())
    assert list(my_proposal(site).diff(site.policy)) == ["MEMORY"]
    Path("my-change.txt").write_text("# mine\nCLAIM_WORKLIFE = 0\n")
    assert site.policy.diff(my_proposal(site)) == {"CLAIM_WORKLIFE": ("1200", "0")}


def test_the_cheat_sheets_knobs_take_effect_as_a_plan_says():
    today, machines = sw.Policy("25.7"), sw.samples.machines("overcommit")
    rows = re.findall(r"^\| `([A-Z_]+)` \|.*\| ([\w ]+) \|$", (LESSONS / "cheat-sheet.md").read_text(), re.MULTILINE)
    assert len(rows) == 8
    for knob, effect in rows:
        proposal = today.updated(**{knob: "none" if "POLICY" in knob else 9000})
        assert set(sw.rollout(today, proposal, machines).changes["takes_effect"]) == {effect}, knob


def test_the_cheat_sheets_commands_run(course):
    commands = re.findall(r"`slotwise ((?!import)[^`]+)`", (LESSONS / "cheat-sheet.md").read_text())
    assert len(commands) == 7
    for command in commands:
        folders = command.replace("pool", str(practice_folder())).replace(
            "after", str(practice_folder("a-month-later"))
        )
        assert slotwise(folders).exit_code == 0, command


def test_the_timetable_is_the_lessons_own_and_fills_four_hours():
    rows = re.findall(
        r"^\| (\d):(\d\d) \| (.+?) \| (\d+) \|", (LESSONS / "teachers-guide.md").read_text(), re.MULTILINE
    )
    ends = [60 * int(hour) + int(minute) + int(length) for hour, minute, _, length in rows]
    assert ends == [*(60 * int(hour) + int(minute) for hour, minute, *_ in rows[1:]), 240]
    taught = [row for row in rows if row[2] != "Break"]
    for (*_, title, length), path in zip(taught, sorted(LESSONS.glob("*.ipynb")), strict=True):
        cells = nbformat.read(path, 4).cells
        assert cells[0].source.startswith(f"# {title}")
        assert f"**{length} minutes.**" in cells[0].source
        assert "my_folder" in [cell for cell in cells if cell.cell_type == "code"][-1].source
        links = re.findall(r"\]\((.+?)\)", "".join(cell.source for cell in cells if cell.cell_type == "markdown"))
        assert all((LESSONS / link).exists() for link in links)


def test_the_course_has_no_answers_and_keeps_a_learners_work(tmp_path):
    CliRunner().invoke(app, ["workshop", str(tmp_path)])
    lessons = sorted(tmp_path.glob("[01]*.ipynb"))
    text = "\n".join(cell.source for lesson in lessons for cell in nbformat.read(lesson, 4).cells)
    assert set(re.findall(r'check_answer\("(\w+)', text)) == set(EXERCISES)
    assert len(re.findall(r'answer = (""  #|"""\s*""")', text)) == text.count("answer = ") == len(EXERCISES)
    assert len(list(tmp_path.glob("cases/*.ipynb"))) == 5

    lessons[0].write_text("mine")
    assert "kept 20" in CliRunner().invoke(app, ["workshop", str(tmp_path), "--solutions"]).stdout
    assert lessons[0].read_text() == "mine"
    solved = tmp_path / "solutions" / lessons[0].name
    assert solved.read_bytes() == (NOTEBOOKS / "workshop" / solved.name).read_bytes()

import re

import nbformat
import pytest
from typer.testing import CliRunner

from slotwise.bundled import NOTEBOOKS
from slotwise.cli import app
from slotwise.workshop import check_answer
from slotwise.workshop.exercises import EXERCISES

# A right answer that is not the lesson's, a typical wrong one, and part of the hint for that.
ANSWERS = {
    "slot_size": ("17 * 128", 2100, "rounds it"),
    "jobs_per_machine": (15, "16", "memory for 16"),
    "half_again": ("(3 * RequestMemory + 1) / 2", "RequestMemory * (3 / 2)", "multiply first"),
    "follow_usage": (
        "isUndefined(MemoryUsage) ? 1024 : MemoryUsage",
        "ifThenElse(MemoryUsage != UNDEFINED, MemoryUsage, 1024)",
        "=!=",
    ),
    "default_request": ("RequestCpus * 2048", "2048", "4-core jobs are killed"),
    "ladder": ("quantize(RequestMemory, {1000, 2100, 5200})", "quantize(RequestMemory, {1024, 4096, 8192})", "4096"),
    "overcommit": ("31 * 5248", "2.6 * quantize(64364, 1000)", "65,536"),
    "vm_budget": ("$(DETECTED_MEMORY) / 2", "$(DETECTED_MEMORY) / 2 / $(DETECTED_CPUS)", "one budget"),
    "retry_steps": ("900, 3500", "3584", "most jobs need"),
    "capstone": ("MEMORY = 125000", "MEMORY = 4 * $(DETECTED_MEMORY)", "Too bold"),
}


@pytest.mark.parametrize("exercise", EXERCISES)
def test_a_check_takes_any_right_answer_and_gives_a_hint_for_a_wrong_one(exercise):
    right, wrong, hint = ANSWERS[exercise]
    assert check_answer(exercise, right).hint is None
    assert hint in check_answer(exercise, wrong).hint
    assert all(check_answer(exercise, odd).hint for odd in ("", " ", "no idea (", "Unknown", '"text"'))


@pytest.mark.parametrize(
    ("exercise", "answer"),
    [
        ("slot_size", "2,176 MiB"),
        ("jobs_per_machine", "15 jobs"),
        ("overcommit", "MEMORY = 2.54 * $(DETECTED_MEMORY)"),
        ("vm_budget", "VMMEMORY=$(DETECTED_MEMORY) - 1024"),
    ],
)
def test_a_right_answer_may_be_typed_as_people_type_it(exercise, answer):
    assert check_answer(exercise, answer).hint is None


@pytest.mark.parametrize(
    ("exercise", "answer", "hint"),
    [
        ("slot_size", "1e999", "multiple of 128"),
        ("half_again", "ceiling(RequestMemory * 3 / 2)", "no fraction"),
        ("follow_usage", "MemoryUsage =?= undefined ? MemoryUsage : 1024", "should then be 1024"),
        ("default_request", "1000 * RequestCpus", "another factor"),
        ("default_request", "1500 * request_cpus", "meant RequestCpus"),
        ("ladder", "quantize(RequestMemory, {1000, 2100, 5200}", "missing bracket"),
        ("overcommit", "5200 / 2048 * $(DETECTED_MEMORY)", "division of integers"),
        ("overcommit", "2.54", "is in MiB"),
        ("overcommit", "VM_MEMORY = 163424", "about MEMORY"),
        ("vm_budget", "$(DETECTED_MEMROY) - 1024", "meant $(DETECTED_MEMORY)"),
        ("retry_steps", "1024, 1536, 2048, 2560, 3072, 3584", "fewer, larger steps"),
        ("retry_steps", "1024 4096", "commas"),
        ("capstone", "MEMROY = 2 * $(DETECTED_MEMORY)", "meant MEMORY"),
    ],
)
def test_the_hint_fits_the_mistake(exercise, answer, hint):
    assert hint in check_answer(exercise, answer).hint


def test_the_course_has_no_answers_and_keeps_a_learners_work(tmp_path):
    CliRunner().invoke(app, ["workshop", str(tmp_path)])
    lessons = sorted(tmp_path.glob("0*.ipynb"))
    text = "\n".join(cell.source for lesson in lessons for cell in nbformat.read(lesson, 4).cells)
    assert set(re.findall(r'check_answer\("(\w+)', text)) == set(EXERCISES)
    assert len(re.findall(r'answer = (""  #|"""\s*""")', text)) == text.count("answer = ") == len(EXERCISES)
    assert len(list(tmp_path.glob("cases/*.ipynb"))) == 5

    lessons[0].write_text("mine")
    assert "kept 15" in CliRunner().invoke(app, ["workshop", str(tmp_path), "--solutions"]).stdout
    assert lessons[0].read_text() == "mine"
    solved = tmp_path / "solutions" / lessons[0].name
    assert solved.read_bytes() == (NOTEBOOKS / "workshop" / solved.name).read_bytes()

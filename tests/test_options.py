"""Every option of every subcommand takes effect or is refused. The app itself says which there are."""

import io
import json
import re
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import pandas as pd
import pytest
import typer

import slotwise as sw
import small_site
from recorded import SAMPLES
from slotwise import stopping
from slotwise.cli import app, servers
from slotwise.inputs import live
from slotwise.results import as_result
from small_site import answer, contents, refusal, slotwise

pytestmark = pytest.mark.xdist_group("options")  # The cases share their runs.

SUBCOMMANDS = {
    name: {each.opts[0]: each for each in command.params}
    for name, command in typer.main.get_command(app).commands.items()
}
USUAL = {
    "--config": "today.conf",
    "--release": "25.7",
    "--machines": "machines.csv",
    "--jobs": "jobs.csv",
    "--seeds": "2",
    "--vary": "'CLAIM_WORKLIFE=0;1200'",
}
CHANGE = {"--set": "MEMORY=20000"}
USUAL_OF = {
    "compare": CHANGE,
    "report": CHANGE | {"file": "out.csv", "--keep-names": ""},
    "rollout": CHANGE,
    "verify": {"before": "site2", "after": "site1"},
    "backtest": {"--jobs": "history.csv"},
    "profile": {"--machines": None},
    "formula": {"--knob": "MEMORY"},
    "sweep": {"--vary": "CLAIM_WORKLIFE=0", "--seeds": "1"},
    "recommend": {"--vary": "MEMORY=30000"},
}
ECHOES = {"release", "sample", "file", "seed", "demand", "assumptions", "limits", "notes", "knobs", "name", "meaning"}


class Case(NamedTuple):
    value: str = ""
    beside: dict = {}  # noqa: RUF012
    """Options for both runs, with None to leave out one of the usual."""


NO_INPUTS = dict.fromkeys([*USUAL, "--set"])
CASES = {
    "--site": Case("site2", {"--site": "site1", **dict.fromkeys(["--config", "--release", "--machines", "--jobs"])}),
    "--config": Case("other.conf"),
    "--baseline": Case("other.conf"),
    "--set": Case("MEMORY=3000"),
    "--set-today": Case("MEMORY=3000"),
    "--release": Case("8.8"),
    "--new-release": Case("8.8"),
    "--machines": Case("machines2.csv"),
    "--jobs": Case("jobs2.csv"),
    "--new-machines": Case("machines2.csv"),
    "--new-jobs": Case("jobs2.csv"),
    "--machine-column": Case("'Installed=ram (MiB)'"),
    "--job-column": Case("Wanted=request_memory_mib"),
    "rollout --job-column": Case("Wanted=cpus"),
    "vms --release": Case("8.8", {"--vm-memory": "4096"}),
    "vms --sample": Case("overcommit", {"--machines": None, "--sample": "gpu"}),
    "--new-machine-column": Case("'Installed=ram (MiB)'", {"--new-machines": "machines2.csv"}),
    "--new-job-column": Case("Wanted=request_memory_mib", {"--new-jobs": "jobs2.csv"}),
    "--sample": Case("overcommit", {"--config": None}),
    "profile --sample": Case("library", {"--jobs": None}),
    "profile --machines": Case("machines2.csv", {"--jobs": None, "--machines": "machines.csv"}),
    "profile --machine-column": Case("'Installed=ram (MiB)'", {"--jobs": None, "--machines": "machines.csv"}),
    "--seed": Case("7"),
    "--seeds": Case("3"),
    "--assume": Case("limit_passed_at=0.1"),
    "explain --assume": Case("image_size_kib=4000000", {"--config": None, "--release": "8.8"}),
    "--no-presume-default": Case("", {"--set": "JOB_DEFAULT_REQUESTMEMORY=600"}),
    "--json": Case(),
    "--report": Case("out.csv"),
    "formula --report": Case("out.html"),
    "--keep-names": Case("", {"--report": "out.xlsx"}),
    "formula --keep-names": Case("", {"--report": "out.html"}),
    "report --keep-names": Case("", {"file": "out.xlsx", "--keep-names": None}),
    "file": Case("another.csv"),
    "--option": Case("Other:CLAIM_WORKLIFE=0"),
    "--save": Case("out.slotwise"),
    "--study": Case("saved.slotwise", NO_INPUTS),
    "--demand": Case("saturated"),
    "--window": Case("0 1000"),
    "--upgrade-to": Case("25.7", {"--release": "8.8"}),
    "--strict": Case(),
    "submit_file": Case("two.sub"),
    "--job": Case("1", {"submit_file": "two.sub"}),
    "--clause": Case("'TARGET.Memory > 15000'"),
    "--user": Case("mallory"),
    "--ceiling": Case("1"),
    "--knob": Case("slot"),
    "--given": Case("RequestMemory=4000", {"--knob": "slot"}),
    "formula submit_file": Case("two.sub", {"--knob": "slot"}),
    "formula --release": Case("7.6", {"--knob": "slot"}),
    "rollout --no-presume-default": Case("", {"--set": "JOB_DEFAULT_REQUESTMEMORY=900000"}),
    "--files": Case("plan"),
    "before": Case("site1"),
    "after": Case("site2"),
    "--since-s": Case("1000"),
    "verify --no-presume-default": Case("", {"before": "site1", "after": "site2"}),
    "advise --machines": Case("machines2.csv", {"--set": "'MEMORY=$(DETECTED_MEMORY)/2'"}),
    "--by": Case("cpus"),
    "--export": Case("advice"),
    "--vm-memory": Case("4096"),
    "--vary": Case("'MEMORY=3000;9000'"),
    "--checkpoint": Case("points.jsonl"),
    "--workers": Case("5"),
    "--scheduler": Case("stand-in"),
    "--max-risk": Case("1", {"--vary": "MEMORY=30000", "--more-kills": "1000", "--more-abandoned": "1000"}),
    "--more-kills": Case("1000", {"--vary": "'JOB_DEFAULT_REQUESTMEMORY=300'"}),
    "--more-abandoned": Case("1000", {"--vary": "'JOB_DEFAULT_REQUESTMEMORY=300'", "--more-kills": "1000"}),
    "--batch-share": Case("1", {"--machines": "many.csv"}),
    "--out": Case("elsewhere"),
    "--pool": Case("collector.example.org"),
    "--schedd": Case("submit.example.org"),
    "--days": Case("1"),
    "--max-jobs": Case("5"),
    "--attribute": Case("Project"),
    "--anonymize": Case(),
    "--overwrite": Case(),
    "folder": Case("course"),
    "--solutions": Case(),
    "saved": Case("saved.slotwise"),
    "--port": Case("9999"),
    "--browser": Case(),
}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    small_site.write_to(folder := tmp_path_factory.mktemp("site"))
    small_site.machines().assign(count=6).to_csv(folder / "many.csv", index=False)
    for name, files in {"site1": "today.conf machines.csv history.csv", "site2": "other.conf machines2.csv"}.items():
        (folder / name).mkdir()
        (folder / name / "version").write_text("$CondorVersion: 25.7.2 2026-03-16 $")
        for file in files.split():
            shutil.copy(folder / file, folder / name)
    small_site.jobs(1, 30).assign(recorded_start_s=4000).to_csv(folder / "site2/jobs.csv", index=False)
    today, machines, jobs = sw.Policy("25.7"), small_site.machines(), small_site.jobs()
    sides = (sw.Scenario(policy, machines, jobs) for policy in (today, today.updated(MEMORY=9000)))
    sw.Study(*sides, seeds=2).save(folder / "saved.slotwise")
    return folder


COMPARISONS, COMPARE = {}, sw.Study.compare


def _compared_once(study):
    """`report` and `compare` have the same cases."""
    sides = [(each.policy, each.machines.to_csv(), each.jobs.to_csv()) for each in (study.baseline, study.proposal)]
    key = (*sides, study.seed, study.seeds, study.presume_default, study.assumptions)
    if key not in COMPARISONS:
        COMPARISONS[key] = COMPARE(study)
    return COMPARISONS[key]


@pytest.fixture(autouse=True)
def asked(site, monkeypatch):
    """What the command asks of the world outside. Stand-ins answer, so nothing opens a connection or serves."""
    requests, real_threads = [], stopping.threads

    def fetch_site(query, folder):
        requests.append(query)
        texts = {live.STATUS: SAMPLES / "condor_status_long.txt", live.HISTORY: SAMPLES / "condor_history_long.txt"}
        for name in live.FILES:
            (folder / name).write_text(texts[name].read_text() if name in texts else "")
        return []

    def serve(module, options, port, browser, environment):
        requests.append((module, options, port, browser, environment.get("SLOTWISE_STUDY")))

    def on_threads(count):
        requests.append(count)
        return real_threads(count)

    def on_dask(client, testbed, points):
        requests.append(client)
        return sweeps._on_threads(1, testbed, points)

    sweeps = sys.modules[sw.sweep.__module__]
    monkeypatch.chdir(site)
    monkeypatch.setattr(live, "fetch_site", fetch_site)
    monkeypatch.setattr(servers, "_serve", serve)
    monkeypatch.setattr(sweeps, "threads", on_threads)
    monkeypatch.setattr(sweeps, "_on_dask", on_dask)
    monkeypatch.setitem(sys.modules, "distributed", SimpleNamespace(Client=str))
    monkeypatch.setattr(sw.Study, "compare", _compared_once)
    # A sample's own tables would take too long.
    monkeypatch.setattr(sw.samples, "jobs", lambda name: small_site.jobs(len(name), 30))
    monkeypatch.setattr(sw.samples, "machines", lambda name: small_site.machines(1000 * len(name)))
    return requests


def line_for(command, changes=None):
    usual = {flag: value for flag, value in USUAL.items() if flag in SUBCOMMANDS[command]}
    options = usual | USUAL_OF.get(command, {}) | (changes or {})
    words = [f"{flag} {value}" if flag[0] == "-" else value for flag, value in options.items() if value is not None]
    return " ".join([command, *words])


def case_of(command, flag):
    return CASES.get(f"{command} {flag}") or CASES[flag]


OUTCOMES = {}


def outcome(line, asked):
    """All that came of it but echoes of the options: the status, the figures, the files and the requests."""
    if line not in OUTCOMES:
        asked.clear()
        before = contents()
        result = slotwise(line)
        written = {name: content for name, content in contents().items() if before.get(name) != content}
        for name in written:
            Path(name).unlink()
            if name in before:
                Path(name).write_bytes(before[name])
        is_json = result.stdout.startswith("{")
        parts = (
            {name: part for name, part in json.loads(result.stdout).items() if name not in ECHOES} if is_json else {}
        )
        written = {name: _cells(name, content) for name, content in written.items()}
        OUTCOMES[line] = SimpleNamespace(
            status=result.exit_code, error=result.stderr, seen=(result.exit_code, is_json, parts, written, list(asked))
        )
    return OUTCOMES[line]


def _cells(name, content):
    """A workbook and a saved study hold the time at which they were written."""
    if name.endswith(".xlsx"):
        return [sheet.to_csv() for sheet in pd.read_excel(io.BytesIO(content), sheet_name=None).values()]
    return None if name.endswith(".slotwise") else content


@pytest.mark.parametrize(("command", "flag"), [(name, flag) for name in SUBCOMMANDS for flag in SUBCOMMANDS[name]])
def test_each_option_changes_the_result(command, flag, asked):
    case = case_of(command, flag)
    beside = case.beside | ({"--json": ""} if "--json" in SUBCOMMANDS[command] and flag != "--json" else {})
    if command == "import" and flag != "--overwrite":
        beside = {"--out": "imported"} | beside
    given = {"--no-browser": ""} if flag == "--browser" else {flag: case.value}
    without, with_it = (outcome(line_for(command, options), asked) for options in (beside, beside | given))
    assert with_it.status in (0, 1), with_it.error
    assert without.status in (0, 1) or flag == "--overwrite", without.error
    assert with_it.seen != without.seen
    if flag[0] == "-":
        twice = f"{line_for(command, beside | given)} {flag} {case.value}"
        assert re.search("is given (2 times|twice)", refusal(twice))


@pytest.mark.parametrize("command", SUBCOMMANDS)
def test_the_options_of_other_subcommands_are_refused(command):
    others = {flag for options in SUBCOMMANDS.values() for flag in options if flag[0] == "-"}
    for flag in sorted(others - set(SUBCOMMANDS[command]))[:: 1 if command in ("vms", "profile") else 9]:
        assert f"no option `{flag}`" in refusal(line_for(command, {flag: case_of(command, flag).value}))


@pytest.mark.parametrize("command", [name for name in SUBCOMMANDS if "--study" in SUBCOMMANDS[name]])
def test_beside_a_study_only_the_output_can_be_chosen(command):
    outputs = {"file", "--study", "--save", "--report", "--keep-names", "--json"}
    for flag in sorted(set(SUBCOMMANDS[command]) - outputs):
        message = refusal(f"{command} --study saved.slotwise {flag} {case_of(command, flag).value}")
        assert f"{flag} has no effect" in message
    assert "--seed has no effect" in refusal(f"{command} --study saved.slotwise --seed 0")


POOL = "--machines machines.csv --release 25.7"
HISTORY = SAMPLES / "condor_history_long.txt"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("slots --keep-names", "without --report"),
        ("replay --job-column Wanted=cpus", "without --jobs"),
        ("slots --machine-column Installed=ram", "without --machines"),
        ("compare --new-job-column Wanted=cpus", "without --new-jobs"),
        (f"profile --jobs {HISTORY} --job-column Wanted=cpus", "is for a spreadsheet"),
        ("explain --job 1", "without a submit file"),
        ("sweep --workers 2 --scheduler stand-in", "beside --scheduler"),
        (f"slots {POOL} --config today.conf --sample campus", "every input was given"),
        ("formula --config today.conf --release 25.7 --sample campus", "every input was given"),
        ("profile --machines machines.csv --sample campus", "every input was given"),
        ("slots --site site1 --sample campus", "every input was given"),
        ("profile --site site1 --jobs jobs.csv", "--site has no effect"),
        ("report site1/out.html --site site1 --set MEMORY=1", "a part of the input"),
        ("profile --machines machines.csv --jobs jobs.csv", "one table"),
        ("profile --jobs jobs.csv --jobs ./jobs.csv", "is given as jobs.csv too"),
        (f"rollout {POOL} --set MEMORY=1 --seed 3", "without --jobs"),
        (f"rollout {POOL} --baseline today.conf", "only one policy"),
        ("slots --set MEMORY=1 --set memory=2", "twice for `MEMORY`"),
        ("slots --set VM_MEMORY=1 --set VMMEMORY=2", "set twice"),
        ("sweep --set MEMORY=1 --vary 'memory=2;3'", "no effect on memory"),
        ("replay --assume time_at_peak=0.5", "makes no assumption"),
        ("replay --assume image_size_kib=big", "whole number"),
        ("formula --given RequestMemory=lots", "is no value"),
        ("formula --given RequestDisk=1", "does not read"),
        ("formula two.sub --knob MEMORY --release 25.7", "no effect on MEMORY"),
        ("slots --release ''", "is empty"),
        ("explain --user '<hidden>'", "the report hid"),
        ("slots --set MEMORY", "has no `=`"),
        ("slots --set MEMORY = 2048", "--set 'MEMORY = 2048'"),
        ("report --set MEMORY = 2048", "--set 'MEMORY = 2048'"),
        ("explain --set MEMORY =2048 --json", "--set 'MEMORY =2048'"),
        ("slots --set=MEMORY=2 + 3", "--set 'MEMORY=2 + 3'"),
        ("slots --relase 25.7", "meant --release"),
        ("vms --vm-memory lots", "--vm-memory"),
        ("slot", "No such command"),
    ],
)
def test_what_could_have_no_effect_is_refused(line, message):
    assert message in refusal(line)


ASSUMED = sw.Assumptions(limit_passed_at=0.2, image_size_kib=9000)
ASSUME = "--assume limit_passed_at=0.2 --assume image_size_kib=9000"
CHANGED = "--baseline other.conf --set JOB_DEFAULT_REQUESTMEMORY=700"
CALLS = {
    "replay": (
        f"{CHANGED} --demand saturated --window 0 5000 --seed 3 --no-presume-default {ASSUME}",
        lambda today, new, m, j: sw.replay(
            new, m, j, "saturated", (0, 5000), 3, baseline=today, presume_default=False, assumptions=ASSUMED
        ),
    ),
    "slots": (CHANGED, lambda today, new, m, j: sw.slots(new, m, baseline=today)),
    "vms": ("--set JOB_DEFAULT_REQUESTMEMORY=700 --vm-memory 3000", lambda today, new, m, j: sw.vms(new, m, 3000)),
    "explain": (
        f"two.sub {CHANGED} --job 1 --user ada --clause 'TARGET.Cpus > 2'",
        lambda today, new, m, j: sw.explain(
            new, m, Path("two.sub"), clause="TARGET.Cpus > 2", job=1, user="ada", baseline=today
        ),
    ),
    "formula": (
        "--knob jobs_per_machine --given RequestCpus=2 --given RequestMemory=9000",
        lambda today, new, m, j: (
            sw.formula(new, "jobs_per_machine").on(m.iloc[0]).given(RequestCpus=2, RequestMemory=9000)
        ),
    ),
    "check": (
        f"{CHANGED} --upgrade-to 25.8",
        lambda today, new, m, j: sw.check(new, m, j, baseline=today, upgrade_to="25.8"),
    ),
    "profile": ("", lambda today, new, m, j: sw.profile(j)),
    "backtest": (
        f"--set JOB_DEFAULT_REQUESTMEMORY=700 --seed 3 {ASSUME}",
        lambda today, new, m, j: sw.backtest(new, m, j, seed=3, seeds=2, assumptions=ASSUMED),
    ),
    "risk": (
        f"{CHANGED} --seed 3 {ASSUME}",
        lambda today, new, m, j: sw.risk(new, m, j, baseline=today, seed=3, assumptions=ASSUMED),
    ),
    "sweep": (
        f"{CHANGED} --seed 3 {ASSUME}",
        lambda today, new, m, j: sw.sweep(
            new, m, j, CLAIM_WORKLIFE=["0"], baseline=today, seed=3, seeds=1, assumptions=ASSUMED
        ),
    ),
    "diagnose": (
        "--set JOB_DEFAULT_REQUESTMEMORY=700 --seed 3 --assume limit_passed_at=0.1",
        lambda today, new, m, j: sw.diagnose(new, m, j, seed=3, assumptions=sw.Assumptions(0.1)),
    ),
    "advise": (
        "--set JOB_DEFAULT_REQUESTMEMORY=700 --by cpus --assume limit_passed_at=0.1",
        lambda today, new, m, j: sw.advise(new, m, j, "cpus", assumptions=sw.Assumptions(0.1)),
    ),
    "recommend": (
        f"--set JOB_DEFAULT_REQUESTMEMORY=700 --max-risk 0.5 --more-kills 2 --more-abandoned 3 --seed 3 {ASSUME}",
        lambda today, new, m, j: sw.recommend(
            new, m, j, space={"MEMORY": [30000]}, limits=sw.Limits(0.5, 2.0, 3.0), seed=3, assumptions=ASSUMED
        ),
    ),
    "rollout": (
        f"{CHANGED} --batch-share 0.5 --seed 3 {ASSUME}",
        lambda today, new, m, j: sw.rollout(today, new, m, j, batch_share=0.5, seed=3, assumptions=ASSUMED),
    ),
    "compare": (
        f"{CHANGED} --seed 3 --no-presume-default {ASSUME}",
        lambda today, new, m, j: sw.compare(
            today, new, m, j, seed=3, seeds=2, presume_default=False, assumptions=ASSUMED
        ),
    ),
}
CALLS["report"] = CALLS["compare"]
ADVISERS = ("compare", "report", "risk", "sweep", "recommend", "rollout", "diagnose")


@pytest.mark.parametrize("command", [name for name in SUBCOMMANDS if "--sample" in SUBCOMMANDS[name]])
def test_a_subcommand_answers_as_the_python_call_does(command, monkeypatch):
    monkeypatch.setattr(sw.Study, "compare", COMPARE)
    options, call = CALLS[command]
    today, new = sw.Policy.read("other.conf", "25.7"), sw.Policy.read("today.conf", "25.7")
    tables = sw.read_machines("machines.csv"), sw.read_jobs("history.csv")
    expected = as_result(call(today, new.updated(JOB_DEFAULT_REQUESTMEMORY=700), *tables))
    history = {"--jobs": "history.csv"} if "--jobs" in SUBCOMMANDS[command] else {}
    line = f"{line_for(command, {'--set': None, '--knob': None, **history})} {options}"
    printed = answer(line)
    assert printed == {name: part for name, part in expected.to_dict().items() if name != "release"}
    if command in ADVISERS:
        assert printed["standing"] == "contradicted"  # No job waited in the history, on machines that are too few.
        shown = "".join(slotwise(line).stdout.split())
        assert printed["cautions"]
        assert all("".join(text.split()) in shown for text in [printed["verdict"], *printed["cautions"]])
    Path("out.csv").unlink(missing_ok=True)

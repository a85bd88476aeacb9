"""A report's checksums are those of the files, and its command gives its figures. The commands are run."""

import gzip
import hashlib
import html
import os
import pathlib
import random
import re
import shlex
import shutil
import tarfile
import tempfile
import threading
import zipfile
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pypdf
import pytest

import slotwise as sw
import small_site
from recorded import SAMPLES, SITE
from slotwise.results import as_result
from slotwise.views.document import Code, Table, Text
from slotwise.views.options import Options
from slotwise.views.provenance import provenance
from small_site import answer, refusal, slotwise

NO_FIGURES = ("notes", "release", "file", "assumptions", "rows_read")
SEEDS = int(os.environ.get("SLOTWISE_COMMAND_SEEDS", 16))


@pytest.fixture(autouse=True)
def site(tmp_path, monkeypatch):
    for folder in ("work/config.d", "work/old logs", "apart"):
        (tmp_path / folder).mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "work")
    small_site.write_to(Path())
    Path("config.d/10-memory").write_text("MEMORY = 12000\ninclude : ../other.conf\n")
    Path("config.d/20-default").write_text("JOB_DEFAULT_REQUESTMEMORY = 2500\n")
    Path("../apart/big.conf").write_text("STARTD.MEMORY = 30000\n")
    Path("submit=odd").write_text("CLAIM_WORKLIFE = 0\nRESERVED_MEMORY = 100\n")
    small_site.jobs(2, 20).to_csv("old logs/may.csv.gz", index=False)
    small_site.jobs(3, 20).to_csv("old logs/june.csv", index=False)
    small_site.jobs(4, 20).to_csv("../apart/jobs.csv", index=False)
    today, machines = sw.Policy.read("today.conf", "25.7"), sw.read_machines("machines.csv")
    return SimpleNamespace(today=today, machines=machines, jobs=sw.read_jobs("old logs"))


def section(result):
    blocks = provenance(as_result(result), "again.html")
    codes = [block.text for block in blocks if isinstance(block, Code)]
    return SimpleNamespace(
        checksums={path: digest for code in codes for digest, path in re.findall(r"(?m)^(\w{64})  (.*)", code)},
        python=[code for code in codes if not re.match(r"\w{64}|slotwise ", code)],
        command=next((code for code in codes if code.startswith("slotwise ")), None),
        text=" ".join(block.text for block in blocks if isinstance(block, Text)),
        rows=dict(next(block.rows for block in blocks if isinstance(block, Table))),
    )


def sha256sum(path):
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


def figures(parts):
    """Notes name files, and a sweep's values come back as text."""
    if isinstance(parts, dict):
        return {name: figures(part) for name, part in parts.items() if name not in NO_FIGURES}
    if isinstance(parts, list):
        return list(map(figures, parts))
    return float(parts) if isinstance(parts, str) and parts.isdecimal() else parts


@pytest.fixture
def made_again(monkeypatch):
    """Follows a report's instructions. Only the drawing of the second report is left out."""

    def follow(result, needs_python=False, **names):
        found = section(result)
        assert all(sha256sum(path) == digest for path, digest in found.checksums.items())
        assert bool(found.python) == needs_python, found.python
        exec("\n".join(found.python), {"sw": sw, "pathlib": pathlib, "result": result, **names})
        monkeypatch.setattr(sw, "report", lambda *_, **__: None, raising=False)
        assert figures(answer(found.command.removeprefix("slotwise "))) == figures(as_result(result).to_dict())
        return found

    return follow


ASSUMED = sw.Assumptions(limit_passed_at=0.2, time_at_peak=0.9)
STUDIES = {
    "replay": lambda s: sw.replay(
        s.today, s.machines, s.jobs, "saturated", (-5, 4000.5), 4, presume_default=False, assumptions=ASSUMED
    ),
    "backtest": lambda s: sw.backtest(
        s.today.updated(MEMORY=9000), s.machines, sw.read_jobs("history.csv"), seed=2, seeds=2
    ),
    "risk": lambda s: sw.risk(s.today.updated(MEMORY=40000), s.machines, s.jobs, seed=1, assumptions=ASSUMED),
    "sweep": lambda s: sw.sweep(s.today, s.machines, s.jobs, MEMORY=[7000, "3 * 4000"], seeds=1, baseline=s.today),
    "diagnose": lambda s: sw.diagnose(s.today, s.machines, s.jobs, seed=2, assumptions=ASSUMED),
    "diagnose with no jobs": lambda s: sw.diagnose(s.today, s.machines),
    "advise": lambda s: sw.advise(s.today, s.machines, s.jobs, "cpus", assumptions=ASSUMED),
    "recommend": lambda s: sw.recommend(
        s.today, s.machines, s.jobs, space={"MEMORY": [30000]}, limits=sw.Limits(1.0, 2.0, 3.0), seed=5
    ),
    "rollout": lambda s: sw.rollout(s.today, s.today.updated(MEMORY=1, where="big"), s.machines, batch_share=1.0),
    "check": lambda s: sw.check(s.today.under("10.0"), s.machines, s.jobs, upgrade_to="25.7"),
    "vms": lambda s: sw.vms(sw.Policy.parse("VM_TYPE = kvm\nVM_MEMORY = 5000", "25.7"), s.machines, 2000),
    "explain": lambda s: sw.explain(s.today, s.machines, Path("two.sub"), job=1, user="mallory", clause="Cpus > 1"),
    "a clause": lambda s: sw.explain(s.today, s.machines, "TARGET.Memory > 15000"),
    "formula": lambda s: sw.formula(sw.Policy("25.7"), "slot").given(RequestMemory=700, Unread=1),
    "formula for a job": lambda s: sw.formula(s.today, "slot", Path("two.sub")),
    "profile": lambda s: sw.profile(sw.read_jobs(["old logs/*e.csv", "../apart/jobs.csv", "../apart/jobs.csv"])),
    "columns": lambda s: sw.profile(sw.read_jobs("jobs.csv", {"Wanted": "request_memory_mib", "user": None})),
    "sample's machines": lambda s: sw.profile(sw.samples.machines("gpu")),
    "two samples": lambda s: sw.slots(sw.samples.policy("overcommit"), sw.samples.machines("gpu")),
    "sample's proposal": lambda s: sw.rollout(sw.samples.policy("gpu"), sw.samples.proposal("gpu"), s.machines),
    "sample's proposal and jobs": lambda s: sw.rollout(
        sw.samples.policy("gpu"), sw.samples.proposal("gpu"), s.machines, s.jobs
    ),
    "side of a comparison": lambda s: (
        sw.compare(s.today, s.today.updated(JOB_DEFAULT_REQUESTMEMORY=600), s.machines, s.jobs, seeds=2).proposal
    ),
    "new everything": lambda s: sw.compare(
        sw.Scenario(s.today.under("24.0"), s.machines, s.jobs),
        sw.Scenario(
            s.today, sw.read_machines("machines2.csv", {"Installed": "ram (MiB)"}), sw.read_jobs("../apart/jobs.csv")
        ),
        seed=3,
        seeds=2,
        presume_default=False,
        assumptions=ASSUMED,
    ),
}


@pytest.mark.parametrize("name", STUDIES)
def test_the_command_gives_the_same_figures(name, site, made_again):
    made_again(STUDIES[name](site))


def random_policy(draw, start=None):
    readers = [
        lambda: sw.Policy("25.7"),
        lambda: sw.samples.policy("overcommit"),
        lambda: sw.Policy.read("config.d", "25.7"),
        lambda: sw.Policy.read("./submit=odd", "25.7"),
        lambda: sw.Policy.read("today.conf", "25.7", execute="../apart/big.conf", submit="other.conf"),
        lambda: sw.Policy.read(release="25.7", execute={"*": "other.conf", "big": "../apart/big.conf"}),
        lambda: sw.Policy.parse("if true\nRESERVED_MEMORY = 512\nendif", "25.7"),
    ]
    policy = start or draw.choice(readers)()
    for _ in range(draw.randrange(3)):
        knob, text = draw.choice([("MEMORY", "$(MEMORY:9000) + 7"), ("NUM_CPUS", 3), ("RESERVED_MEMORY", None)])
        policy = policy.updated(where=draw.choice([None, None, "small"]), **{knob: text})
    return policy


@pytest.mark.parametrize("seed", range(SEEDS))
def test_any_two_policies_get_a_true_command_or_none(seed, site, made_again):
    draw = random.Random(seed)
    baseline = draw.choice([None, random_policy(draw), random_policy(draw)])
    policy = random_policy(draw, draw.choice([None, baseline]))
    machines = draw.choice([site.machines, sw.samples.machines("overcommit")])
    result = sw.slots(policy, machines, baseline=baseline)
    found = section(result)
    if found.command:
        made_again(result, bool(found.python), policy=policy, baseline=baseline)
    else:
        assert any(each.scope.role for side in (policy, baseline or policy) for each in side.statements)
        assert "No command gives these figures" in found.text


def test_checksums_are_of_the_files_own_bytes_whatever_their_packing(site):
    history = SAMPLES / "condor_history_long.txt"
    Path("history.gz").write_bytes(gzip.compress(history.read_bytes()))
    with tarfile.open("history.tar", "w") as archive:
        archive.add(history, "history")
    with Path("history.tar").open("ab") as file:
        file.write(bytes(2**20))
    with zipfile.ZipFile("history.zip", "w") as archive:
        archive.write(history, "history")
        archive.writestr(".padding", bytes(2**20))
    small_site.jobs().to_excel("jobs.xlsx", index=False)
    for name in ("history.gz", "history.tar", "history.zip", "jobs.xlsx"):
        assert section(sw.profile(sw.read_jobs(name))).checksums == {name: sha256sum(name)}
    found = section(sw.check(sw.Policy.read("config.d", "25.7"), site.machines, site.jobs))
    read = ["config.d/10-memory", "config.d/../other.conf", "config.d/20-default", "machines.csv"]
    assert list(found.checksums) == [*read, "old logs/june.csv", "old logs/may.csv.gz"]


@pytest.mark.parametrize(
    "change",
    [
        lambda jobs: jobs.head(30),
        lambda jobs: jobs.iloc[::-1],
        lambda jobs: jobs.assign(peak_memory_mib=jobs["peak_memory_mib"] + 1),
        lambda jobs: jobs.replace("ada", "adb"),
        lambda jobs: jobs.drop(columns="peak_memory_mib"),
    ],
)
def test_a_changed_table_claims_no_checksum(change, site, made_again):
    table = change(site.jobs)
    found = made_again(sw.profile(table), True, table=table)
    assert not found.checksums
    assert found.rows["jobs"].startswith("changed in Python")


def test_a_table_that_cannot_be_saved_as_it_is_gets_no_command(site):
    found = section(sw.profile(site.jobs.assign(Project=["7", 7] * 20)))
    assert (found.checksums, found.command) == ({}, None)


def test_what_python_made_is_saved_first(site, made_again):
    jobs, text = sw.mix([{"count": 20, "runtime_s": 600, "request_memory_mib": 3000}]), "request_memory = 9000\nqueue"
    cut = replace(site.today, statements=site.today.statements[1:])
    found = made_again(sw.replay(cut, site.machines, jobs), True, jobs=jobs, policy=cut)
    assert list(found.checksums) == ["machines.csv"]
    made_again(sw.explain(site.today, site.machines, text), True, submit_text=text)
    formula = sw.formula(site.today, "jobs_per_machine").on(site.machines.iloc[1])
    made_again(formula, True)
    comparison = sw.compare(site.today, cut, site.machines, jobs, seeds=2, assumptions=ASSUMED)
    assert "--study" in made_again(comparison, True).command
    assert section(comparison.risk).command is None


def test_a_saved_study_is_named_with_its_checksum_until_it_is_changed(site, made_again):
    sides = (sw.Scenario(each, site.machines, site.jobs) for each in (site.today, site.today.updated(MEMORY=9000)))
    sw.Study(*sides, seed=4, seeds=2).save("../apart/march")
    study = sw.Study.open("../apart/march")
    found = made_again(study.compare())
    assert found.command == "slotwise report again.html --study ../apart/march --keep-names"
    assert {"../apart/march", "today.conf", "machines.csv"} <= set(found.checksums)
    study.baseline.jobs.loc[0, "runtime_s"] = 1
    assert "../apart/march" not in section(study.compare()).checksums


@pytest.mark.parametrize("changed", ["today.conf", "old logs/june.csv", "old logs/july.csv"])
def test_a_file_that_changed_since_is_not_offered_as_it_is(changed, site):
    result, before = sw.check(site.today, site.machines, site.jobs), section(sw.profile(site.jobs)).checksums
    before["today.conf"] = sha256sum("today.conf")
    with Path(changed).open("a") as file:
        file.write("\n")
    found = section(result)
    assert before.items() <= found.checksums.items()
    assert "has changed or gone" in found.text
    assert "copy-of-" in refusal(found.command.removeprefix("slotwise "))


def test_a_pipe_has_the_checksum_of_what_came_through_it():
    os.mkfifo("pipe")
    content = Path("jobs.csv").read_bytes()
    threading.Thread(target=Path("pipe").write_bytes, args=[content]).start()
    found = section(sw.profile(sw.read_jobs("pipe")))
    assert found.checksums == {"pipe": sha256sum("jobs.csv")}
    assert "copy-of-pipe" in found.command


def test_the_command_holds_after_a_change_of_folder(site, made_again, monkeypatch):
    monkeypatch.chdir("../apart")
    assert all(map(os.path.isabs, made_again(sw.check(site.today, site.machines, site.jobs)).checksums))


def command_in(page):
    return html.unescape(re.search(r">(slotwise [^<]*)<", Path(page).read_text("utf-8"))[1])


def test_a_page_is_made_again_by_the_command_in_it():
    line = "formula --knob MEMORY --machines machines.csv --config config.d --release 25.7 --set 'MEMORY=2 * 3'"
    assert slotwise(f"{line} --report page.html --keep-names").exit_code == 0
    shutil.move("page.html", "first.html")
    assert slotwise(command_in("first.html").removeprefix("slotwise ")).exit_code == 0
    assert Path("page.html").read_text("utf-8") == Path("first.html").read_text("utf-8")


def test_a_command_that_is_copied_from_a_pdf_is_whole():
    line = "profile --jobs 'old logs' --jobs jobs.csv --jobs jobs2.csv --jobs ../apart/jobs.csv"
    assert slotwise(f"{line} --report page.pdf --keep-names").exit_code == 0
    text = "\n".join(page.extract_text() for page in pypdf.PdfReader("page.pdf").pages)
    copied = re.search(r"slotwise (.*\\\n)+.*", text)[0].replace("\\\n", "")
    assert shlex.split(copied) == shlex.split(f"slotwise {line} --report page.pdf --keep-names")


def test_without_names_the_command_runs_once_they_are_put_back(site):
    line = "profile --jobs jobs.csv"
    slotwise(f"{line} --report page.html")
    page, command = Path("page.html").read_text("utf-8"), command_in("page.html")
    assert "does not run as it stands" in page
    shutil.copy("jobs.csv", re.search(rf"{sha256sum('jobs.csv')}  ([^<\n]+)", page)[1])
    assert answer(command.removeprefix("slotwise ")) == answer(line)


def test_without_names_a_samples_command_runs_as_it_stands():
    line = "slots --sample gpu --set MEMORY=5000"
    slotwise(f"{line} --report page.html")
    assert "does not run" not in Path("page.html").read_text("utf-8")
    assert answer(command_in("page.html").removeprefix("slotwise ").replace("report.html", "r.csv")) == answer(line)


def test_without_names_a_value_that_holds_one_is_left_out_and_then_refused():
    settings = "--set 'START=Owner != \"ada\"' --set RESERVED_MEMORY=512 --set execute:big:MEMORY=9000"
    slotwise(f"explain --sample gpu {settings} --user grace --report page.html")
    words = shlex.split(command_in("page.html"))
    assert (words.count("<hidden>"), "RESERVED_MEMORY=512" in words) == (3, True)
    assert "the report hid" in refusal(words[1:])


@pytest.mark.parametrize("archive", [None, "gztar"])
def test_a_site_is_given_as_a_site(archive, made_again):
    shutil.copytree(SITE, "pool")
    path = Path(shutil.make_archive("pool", archive, "pool")).name if archive else "pool"
    policy, machines, jobs = sw.read_site(path)
    proposal = policy.updated(JOB_DEFAULT_REQUESTMEMORY=2048).updated(where="node02.example.org", MEMORY=9000)
    found = made_again(sw.compare(policy, proposal, machines, jobs, seeds=2))
    assert found.command.count(f"--site {path} ") == 1 and not re.search("--(config|machines|jobs)", found.command)
    assert len(found.checksums) == (1 if archive else len(list(SITE.iterdir())))


def test_a_site_goes_with_other_inputs_only_where_the_command_means_the_same(site, made_again):
    shutil.copytree(SITE, "pool")
    policy, machines, jobs = sw.read_site("pool")
    own = sw.Policy.read(execute="today.conf", release="25.7.2")
    assert "--jobs" in made_again(sw.replay(policy, machines, site.jobs)).command
    assert "--config today.conf" in made_again(sw.slots(site.today, machines)).command
    assert "--config execute=" in made_again(sw.slots(policy.with_configs_of(own), machines)).command
    made_again(sw.slots(sw.Policy("25.7"), machines))
    made_again(sw.compare(policy, policy.under("25.8"), machines, jobs, seeds=2))
    made_again(sw.compare(policy, policy.updated(MEMORY=9000), machines, jobs.head(9), seeds=2), needs_python=True)
    assert section(sw.slots(own, machines)).command is None  # The site would add the other roles.
    assert section(sw.check(policy, machines)).command is None  # It would bring its jobs.

    result = sw.slots(policy, machines)
    Path("pool/later").write_text("# SCHEDD $CondorVersion: 25.7.2 $\nJOB_DEFAULT_REQUESTMEMORY = 5\n")
    assert "--site copy-of-pool " in section(result).command


def test_options_are_made_again_from_their_lines_and_machines(site, made_again):
    today, larger = sw.Scenario(site.today, site.machines, site.jobs), sw.read_machines("machines2.csv")
    policy = site.today.updated(MEMORY=9000).updated(where="big", CLAIM_WORKLIFE=0)
    sides = {"It's policy": (policy, site.machines), "Buy": (site.today, larger), "Both": (policy, larger)}
    results = {name: sw.compare(today, sw.Scenario(*side, site.jobs), seeds=2) for name, side in sides.items()}
    found = made_again(Options.of(results))
    assert "Both:machines=machines2.csv" in found.command and "Both:execute:big:CLAIM_WORKLIFE=0" in found.command
    assert found.rows["new-machines of B and C"] == "machines2.csv"


def test_options_with_machines_from_no_file_are_saved_first(site, made_again):
    today = sw.Scenario(site.today, site.machines, site.jobs)
    edited = [site.machines.assign(ram_mib=40_000), site.machines.assign(count=3, until_s=9000.0)]
    comparisons = [sw.compare(today, sw.Scenario(site.today, each, site.jobs), seeds=2) for each in edited]
    assert made_again(Options.of(comparisons), True, comparisons=comparisons).command.count("--study") == 2
    made_again(comparisons[1], True)


def test_an_uploaded_file_goes_by_its_own_name(site, made_again):
    with tempfile.TemporaryDirectory(prefix="slotwise-") as folder:
        jobs, today = (
            sw.read_jobs(shutil.copy("jobs.csv", folder)),
            sw.Policy.read(shutil.copy("today.conf", folder), "25.7"),
        )
    result = sw.compare(today, today.updated(MEMORY=9000), site.machines, jobs, seeds=2)
    assert Path(folder).name not in sw.report(result, "page.html", keep_names=True).read_text("utf-8")
    assert "--jobs jobs.csv" in made_again(result).command

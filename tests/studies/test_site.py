"""`read_site`, on what was fetched from real daemons, and on synthetic sites made from that."""

import gzip
import io
import random
import re
import shutil
import tarfile
import zipfile
from pathlib import Path

import pandas as pd
import pytest

import slotwise as sw
from recorded import RECORDINGS, SAMPLES, SITE, TRIALS
from slotwise.policy.knobs import KNOBS, knob_named
from small_site import answer, refusal, slotwise

TRUTH = RECORDINGS / "site-truth"
NODE01, NODE02 = "node01.example.org", "node02.example.org"
FILES = sorted(file.name for file in SITE.iterdir())


@pytest.fixture(autouse=True)
def work(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def whole():
    return sw.read_site(SITE)


def copy(without="(?!)", to="pool"):
    shutil.copytree(SITE, to, ignore=lambda _, names: [name for name in names if re.search(without, name)])
    return Path(to)


def packed(name, members):
    with tarfile.open(name, "w:gz") as archive:
        for member, data in members.items():
            entry = tarfile.TarInfo(member)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return name


def renamed(seed=0):
    names = random.Random(seed).sample(FILES, len(FILES))
    return {f"x/{number:02}": (SITE / name).read_bytes() for number, name in enumerate(names)}


def with_clones(folder, clones):
    """Each clone is of node01 or node02, with the forms of config that it gets."""
    ads = (SITE / "status_long.txt").read_text().split("\n\n")
    for name, (original, forms) in clones.items():
        own = [ad.replace(original, name) for ad in ads if f'\nMachine = "{original}.' in ad]
        (folder / f"status-{name}").write_text("\n\n".join(own) + "\n\n")
        for form in forms:
            text = (SITE / f"config_{original}_{form}.txt").read_text().replace(original, name)
            (folder / f"{form}-{name}").write_text(re.sub(r"(?m)^PID = \d+", "PID = 4711", text))
    return folder


def knobs_of(policy, machines, names):
    return {
        (row["name"], knob): " ".join((policy.expand(knob, row) or "").split())
        for _, row in machines.iterrows()
        for knob in names
    }


def true_knobs(machines):
    """Each role's two files, as one text: the paths in them are those of the pool's machines."""
    for role in TRUTH.iterdir():
        text = re.sub(r"(?m)^LOCAL_CONFIG_.*", "", (role / "condor_config").read_text())
        Path(f"{role.name}.conf").write_text(text + (role / "config.d/10-site.conf").read_text())
    execute = {name: f"{name}.conf" for name in ("node01", "node02")}
    truth = sw.Policy.read(release="25.7.2", submit="submit.conf", manager="manager.conf", execute=execute)
    names = [name for name in {**KNOBS, **truth.config.settings} if knob_named(name) and "<" not in name]
    knobs = knobs_of(truth, machines, names)
    for machine in machines["name"]:  # The schedd adds its stock transform by itself.
        knobs[machine, "JOB_TRANSFORM_NAMES"] += " PelicanRetry"
    return names, knobs


@pytest.mark.parametrize("form", ["folder", "tar.gz", "zip", "summaries", "dumps", "one file of configs", "windows"])
def test_each_role_and_machine_gets_its_true_config(form, whole):
    if form == "zip":
        with zipfile.ZipFile(path := "pool.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            for name, data in renamed(1).items():
                archive.writestr(name, data)
    elif form == "one file of configs":
        path = copy("config_")
        (path / "all").write_bytes(b"".join(file.read_bytes() for file in SITE.glob("config_*")))
    elif form == "windows":
        for file in (path := copy()).iterdir():
            file.write_bytes(file.read_text().replace("\n", "\r\n").encode("utf-16"))
    elif form == "tar.gz":
        path = packed("pool.tar.gz", renamed())
    else:
        path = {"folder": lambda: SITE, "summaries": lambda: copy("dump"), "dumps": lambda: copy("summary")}[form]()
    policy, machines, jobs = sw.read_site(path)
    names, expected = true_knobs(machines)
    assert policy.release == "25.7.2"
    assert knobs_of(policy, machines, names) == expected
    pd.testing.assert_frame_equal(jobs, whole.jobs)
    slots = sw.slots(policy, machines)
    assert slots[["machine", "slot", "cpus", "memory_mib"]].to_numpy().tolist() == recorded_slots()


def recorded_slots():
    text = (SITE / "status_long.txt").read_text()
    ads = [dict(re.findall(r'(?m)^(\w+) = "?(.*?)"?$', ad)) for ad in text.strip().split("\n\n")]
    return sorted(
        [ad["Machine"], int(ad["SlotID"]), int(float(ad["TotalSlotCpus"])), int(ad["TotalSlotMemory"])]
        for ad in ads
        if ad["SlotType"] != "Dynamic"
    )


@pytest.mark.parametrize("name", FILES)
def test_without_any_one_file_it_says_what_is_missing_or_gives_the_same(name, whole, capsys):
    folder = copy(f"^{name}$")
    if name == "status_long.txt":
        with pytest.raises(sw.InputError, match=r"holds no slot ads.*condor_status -long"):
            sw.read_site(folder)
        return
    policy, machines, jobs = sw.read_site(folder)
    missing = capsys.readouterr().out.partition("Missing")[2]
    command = {"history_long.txt": "condor_history -long", "q_global_long.txt": "condor_q -global"}.get(name)
    assert command in missing if command else not missing
    names = [knob for knob in policy.diff(whole.policy) if knob_named(knob)]
    assert knobs_of(policy, machines, names) == knobs_of(whole.policy, machines, names)
    if not command:
        pd.testing.assert_frame_equal(machines, whole.machines)
        pd.testing.assert_frame_equal(jobs, whole.jobs)


@pytest.mark.parametrize(
    ("without", "command", "knob"),
    [
        ("config_submit", "-name condor@submit.example.org -schedd -summary", "JOB_DEFAULT_REQUESTMEMORY"),
        ("config_manager", "condor_config_val -negotiator -summary", "NEGOTIATOR_DEPTH_FIRST"),
        ("config_node02", f"-name {NODE02} -startd -summary", "CLAIM_WORKLIFE"),
        ("config_", f"-name {NODE01} -startd -summary", "CLAIM_WORKLIFE"),
    ],
)
def test_a_verdict_that_depends_on_a_missing_config_says_so(without, command, knob, capsys):
    site = sw.read_site(copy(without))
    assert command in capsys.readouterr().out
    assert sw.slots(site.policy, site.machines)["memory_mib"].tolist() == [slot[3] for slot in recorded_slots()]
    proposal = site.policy.updated(**{knob: 2048 if "MEMORY" in knob else 0})
    result = sw.compare(site.policy, proposal, site.machines, site.jobs, seeds=2)
    assert f"today's `{knob}` is assumed" in result.verdict
    assert result.judgement not in ("better", "no clear change")
    assert "prints to the site's folder" in " ".join(result.cautions)


def test_machines_with_the_same_config_form_a_class(capsys):
    clones = {"node03": ("node01", ["summary", "dump"]), "node04": ("node01", ["dump"]), "a5": ("node02", ["summary"])}
    policy, machines, _ = sw.read_site(with_clones(copy(), clones | {"node06": ("node01", [])}))
    classes = {name: policy.classes_of([name]) for name in machines["name"].str.partition(".")[0] + ".example.org"}
    assert {name[:-12] for name in classes if classes[name] == {"like-node01"}} == {f"node0{n}" for n in (1, 3, 4, 6)}
    assert policy.execute_classes == ("like-a5", "like-node01")
    assert "no config of 1 machine, such as node06.example.org" in capsys.readouterr().out

    for_one = policy.updated(where="node03", RESERVED_MEMORY=240).updated(where="like-a5", MEMORY=7000)
    totals = sw.slots(for_one, machines, baseline=policy).groupby("machine")["memory_mib"].sum()
    assert totals.tolist() == [6500, 10240, 6500, 10000, 10240, 10240]


@pytest.mark.parametrize(
    ("lines", "classes"),
    [
        ("# from /etc/condor/config.d/{}.conf\nAUTH_SSL_SERVER_CERTFILE = /etc/{}.pem", 0),
        ('Label = "{}"\nSTARTD_ATTRS = Label', 2),
        ('START = Owner == "{}"', 2),
    ],
)
def test_a_machines_own_name_sets_it_apart_only_where_that_matters(lines, classes):
    folder = with_clones(copy("status_long|node0"), {name: ("node01", ["summary"]) for name in ("wn1", "wn2")})
    for name in ("wn1", "wn2"):
        with (folder / f"summary-{name}").open("a") as file:
            file.write(lines.replace("{}", name))
    assert len(sw.read_site(folder).policy.execute_classes) == classes


def test_one_config_for_all_machines_needs_no_class():
    folder = with_clones(copy("status_long|node02"), {"a": ("node01", ["summary"]), "b": ("node01", ["summary"])})
    policy = sw.read_site(folder).policy
    assert (policy.execute_classes, policy.expand("MEMORY", {"cpus": 1, "ram_mib": 4})) == ((), "1.25 * 4")


def test_a_dump_wins_over_a_summary_that_differs(capsys):
    file = copy() / "config_submit_summary.txt"
    file.write_text(file.read_text().replace("REQUESTMEMORY = 1024", "REQUESTMEMORY = 999"))
    assert sw.read_site("pool").policy.expand("JOB_DEFAULT_REQUESTMEMORY") == "1024"
    assert "differ in `JOB_DEFAULT_REQUESTMEMORY`" in capsys.readouterr().out


def test_of_two_submit_machines_the_busiest_stands_for_both():
    text = (SITE / "config_submit_summary.txt").read_text().replace("submit.example", "aaa.example")
    (copy() / "another").write_text(text.replace("REQUESTMEMORY = 1024", "REQUESTMEMORY = 999"))
    site = sw.read_site("pool")
    assert site.policy.expand("JOB_DEFAULT_REQUESTMEMORY") == "1024"
    assert "differ in `JOB_DEFAULT_REQUESTMEMORY`" in " ".join(sw.replay(*site).notes)


def test_a_loose_folder_gives_what_its_three_files_give():
    stock = TRIALS / "stock"
    policy, machines, jobs = sw.read_site(stock)
    status, history = next(stock.glob("status*")), next(stock.glob("history*"))
    assert policy == sw.Policy.read(stock / "policy.conf", "25.7.2")
    assert machines.equals(sw.read_machines(status)) and jobs.equals(sw.read_jobs(history))


def loose(**texts):
    Path("pool").mkdir()
    for name in ("condor_status_long.txt", "condor_history_long.txt"):
        shutil.copy(SAMPLES / name, "pool")
    for name, text in texts.items():
        Path("pool", name).parent.mkdir(exist_ok=True)
        Path("pool", name).write_text(text)
    return "pool"


def test_a_machines_own_dump_is_not_laid_over_machines_that_contradict_it():
    site = sw.read_site(loose(config=(SAMPLES / "condor_config_val_dump.txt").read_text()))
    assert site.policy.execute_classes == (NODE02,)
    assert sw.slots(site.policy, site.machines).groupby("machine")["memory_mib"].sum().tolist() == [16384, 24000, 7168]


def test_plain_config_files_are_read_in_htcondors_order_and_lead_nowhere(tmp_path):
    (tmp_path / "secret").write_text("RESERVED_MEMORY = 5")
    texts = {"condor_config": f"MEMORY = 1\nLOCAL_CONFIG_FILE = {tmp_path}/secret", "job.sub": "rank = 1\nqueue"}
    texts |= {"config.d/20": "MEMORY = $(MEMORY)3", "config.d/10": "MEMORY = $(MEMORY)2", "config.d/30": ""}
    policy = sw.read_site(loose(**texts, **{"config.d/40.rpmsave": "MEMORY = 0"})).policy
    assert (policy.expand("MEMORY"), policy.expand("RESERVED_MEMORY")) == ("123", "0")


def test_two_plain_configs_are_not_mixed():
    with pytest.raises(sw.InputError, match=r"several configs.*new\.conf, old\.conf"):
        sw.read_site(loose(**{"old.conf": "MEMORY = 1", "new.conf": "MEMORY = 2"}))


def test_the_release_is_the_machines_unless_it_is_given(capsys):
    file = copy() / "config_manager_summary.txt"
    file.write_text(file.read_text().replace("25.7.2", "24.0.10"))
    Path("pool/condor_version.txt").write_text("$CondorVersion: 23.0.3 $")
    assert sw.read_site("pool").policy.release == "25.7.2"
    assert "runs HTCondor 25.7.2 and 24.0.10" in capsys.readouterr().out
    assert sw.read_site("pool", "25.8").policy.release == "25.8"


def test_tables_need_a_release_and_a_fault_in_them_is_named():
    Path("pool").mkdir()
    Path("pool/a").write_text("name,cpus,ram_mib\nnode,8,16384\n")
    Path("pool/b").write_text("submit_s,runtime_s,cpus,request_memory_mib\n0,60,1,2048\n")
    with pytest.raises(sw.InputError, match="condor_version"):
        sw.read_site("pool")
    assert sw.read_site("pool", "25.7").jobs["request_memory_mib"].tolist() == [2048]
    Path("pool/b").write_text("submit_s,runtime_s,cpus,request_memory_mib\n0,60,1,2048\n0,60,1,lots\n")
    with pytest.raises(sw.InputError, match=r"pool/b, line 3"):
        sw.read_site("pool", "25.7")


def test_an_archive_writes_nothing_and_reads_nothing_outside_itself(whole, tmp_path):
    Path("outside").write_text("# SCHEDD $CondorVersion: 25.7.2 $\n#  at a <a>\nJOB_DEFAULT_REQUESTMEMORY = 5\n")
    with tarfile.open("pool.tar", "w") as archive:
        for name in FILES:
            archive.add(SITE / name, f"../../{name}")
        link = tarfile.TarInfo("link")
        link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path / "outside")
        archive.addfile(link)
    assert sw.read_site("pool.tar").policy == whole.policy
    assert sorted(file.name for file in tmp_path.iterdir()) == ["outside", "pool.tar"]


def test_a_config_that_unpacks_without_end_is_refused():
    (copy() / "big.gz").write_bytes(
        gzip.compress(b"# STARTD $CondorVersion: 25.7.2 $\n") + gzip.compress(b"\n" * 2**22) * 20
    )
    with pytest.raises(sw.InputError, match="unpacks to more"):
        sw.read_site("pool")


@pytest.mark.parametrize("text", ["", " \n\n", "# Configuration from startd on slot1@node01 <a>\n"])
def test_an_empty_config_is_refused_but_not_in_a_folder(text):
    Path("config.d").mkdir()
    Path("config.d/10").write_text(text)
    with pytest.raises(sw.InputError, match="config is empty"):
        sw.Policy.read(submit="config.d/10", release="25.7")
    assert sw.Policy.read("config.d", "25.7").expand("CLAIM_WORKLIFE") == "1200"


def test_a_daemons_summary_does_not_lead_to_this_machines_files(tmp_path):
    Path("config.d").mkdir()
    Path("config.d/local").write_text("MEMORY = 999")
    Path("summary").write_text(f"# STARTD $CondorVersion: 25.7.2 $\nLOCAL_CONFIG_DIR = {tmp_path}/config.d\nMEMORY = 6")
    assert sw.Policy.read("summary", "25.7").expand("MEMORY") == "6"


def test_from_the_folder_to_a_report_is_one_command():
    packed("acme.tar.gz", {f"acme/{name}": (SITE / name).read_bytes() for name in FILES})
    result = slotwise("report report.html --site acme.tar.gz --set JOB_DEFAULT_REQUESTMEMORY=2048 --seeds 2 --save s")
    assert result.exit_code == 0 and "under HTCondor 25.7.2" in result.stderr
    assert "Checked" in result.stdout and "assumed" not in result.stdout
    page = Path("report.html").read_text("utf-8")
    names = r"acme|node0\d|example\.org|alice|\bbob\b|carol|group_(physics|bio)|MemoryFloor|SiteName|10-site"
    assert "--site file" in page and not re.search(names, page, re.IGNORECASE)

    saved, site = sw.Study.open("s").baseline, sw.read_site("acme.tar.gz")
    assert (saved.policy, saved.policy.sources) == (site.policy, site.policy.sources)
    assert saved.jobs["priority_factor"].eq(1000).all()
    assert answer("compare --study s") == answer(
        "compare --site acme.tar.gz --set JOB_DEFAULT_REQUESTMEMORY=2048 --seeds 2"
    )


def test_a_default_report_hides_classes_and_keeps_their_members():
    clones = {"zebra": ("node01", ["summary"]), "yak": ("node01", []), "okapi": ("node02", [])}
    policy, machines, jobs = sw.read_site(with_clones(copy("config_node02", to="acme"), clones))
    proposal = policy.updated(where="like-node01", RESERVED_MEMORY=240).updated(CLAIM_WORKLIFE=0)
    sw.report(sw.rollout(policy, proposal, machines, jobs), "plan.html")
    page = Path("plan.html").read_text("utf-8")
    assert not re.search(r"acme|zebra|\byak\b|okapi|node0\d|example\.org", page, re.IGNORECASE)
    assert "The config of 1 machine was not given" in page and "TotalMemory should be 10000 on host" in page


def test_a_config_beside_a_site_takes_the_place_of_its_roles_alone():
    Path("own.conf").write_text("MEMORY = 4000")
    with_clones(copy(), {"node03": ("node01", ["summary"])})
    slots = answer("slots --site pool --config execute:node03=own.conf")["slots"]
    assert [slot["memory_mib"] for slot in slots] == [10240, 1024, 1024, 3452, 4000]
    assert [slot["memory_mib"] for slot in answer("slots --site pool --config execute=own.conf")["slots"]] == [4000] * 3


def test_only_a_study_of_jobs_needs_them():
    copy("history|q_global")
    assert len(answer("slots --site pool")["slots"]) == 4
    assert "condor_history -long" in slotwise("backtest --site pool").stderr.splitlines()[-1]
    assert "cannot be read" in refusal("slots --site elsewhere")


def test_a_plans_files_give_the_proposal_on_the_true_configs(whole):
    policy, machines, jobs = whole
    proposal = policy.overridden({"JOB_DEFAULT_REQUESTMEMORY": "2048", "RESERVED_MEMORY": "$(RESERVED_MEMORY) + 100"})
    proposal = proposal.updated(MODIFY_REQUEST_EXPR_REQUESTMEMORY="quantize(RequestMemory, {64})")
    plan = sw.rollout(policy, proposal, machines, jobs)
    assert not plan.faults and "/var/lib/condor/etc/config.d" in str(plan.steps["what"].iloc[0])
    shutil.copytree(TRUTH, "truth")
    folders = {"execute": ["node01", "node02"], f"execute:{NODE01}": ["node01"], f"execute:{NODE02}": ["node02"]}
    for role, name, text in plan.files.itertuples(index=False):
        for folder in folders.get(role, [role]):
            Path("truth", folder, "config.d", name).write_text(text)
    execute = {name: f"truth/{name}/config.d" for name in ("node01", "node02")}
    laid = sw.Policy.read(release="25.7.2", submit="truth/submit/config.d", execute=execute)
    names = ["JOB_DEFAULT_REQUESTMEMORY", "RESERVED_MEMORY", "MODIFY_REQUEST_EXPR_REQUESTMEMORY"]
    assert knobs_of(laid, machines, names) == knobs_of(proposal, machines, names)
    assert laid.expand("RESERVED_MEMORY", machines.iloc[1]) == "500 + 100"


def test_the_explorer_takes_a_site_or_its_path_and_keeps_it_after_a_refusal(whole):
    for given in (whole, packed("pool.tar.gz", renamed())):
        explorer = sw.explore(given)
        explorer.wait()
        assert explorer.baseline == whole.policy and explorer.loaded.jobs.equals(whole.jobs)
    assert "{256}" in explorer.knobs.controls["MODIFY_REQUEST_EXPR_REQUESTMEMORY"].formula.value  # node01's own
    explorer.loader.paths["site"].value = str(copy("status_long"))
    assert "Site not loaded" in explorer.error.value and explorer.baseline == whole.policy
    explorer.loader.paths["site"].value = ""
    assert not explorer.error.value
    with pytest.raises(sw.InputError, match="its own machines"):
        sw.explore(whole, whole.machines)


@pytest.mark.parametrize("prompt", ["[root@cm ~]# ", "ann@cm:~$ ", "$ ", "PS C:\\Users\\ann> "])
def test_output_that_was_copied_from_a_terminal_is_read_like_the_saved(whole, prompt):
    for file in copy("index").iterdir():
        file.write_text(f"{prompt}the command\n{file.read_text()}{prompt}\n")
    site = sw.read_site("pool")
    assert knobs_of(site.policy, site.machines, KNOBS) == knobs_of(whole.policy, whole.machines, KNOBS)
    assert len(site.jobs) == 30
    assert sw.Policy.read("pool/config_node02_summary.txt", release="25.7").expand("RESERVED_MEMORY") == "500"


@pytest.mark.parametrize(("pilots", "is_open"), [(3, False), (60, True)])
def test_machines_without_a_config_weigh_by_their_stays(whole, pilots, is_open):
    """The site has 10 cores for 100 hours, and each pilot adds one for an hour."""
    own = {"name": [f"p{at}" for at in range(pilots)], "cpus": 1, "ram_mib": 2048, "from_s": 0, "until_s": 3600}
    machines = pd.concat([whole.machines[["name", "cpus", "ram_mib"]], pd.DataFrame(own)])
    jobs = pd.DataFrame({"submit_s": [0, 360_000], "runtime_s": 60, "cpus": 1})
    plan = sw.rollout(whole.policy, whole.policy.updated(CLAIM_WORKLIFE=0), machines, jobs)
    assert any("`CLAIM_WORKLIFE` is assumed" in caution for caution in plan.cautions) == is_open

import pytest

import slotwise as sw
from recorded import SAMPLES, cases
from tables import machine

MACHINE = {"cpus": 32, "ram_mib": 64364}
# Where Slotwise answers otherwise than condor_config_val did, and why.
OWN_ANSWERS = {
    (47, "MEMORY"): "100",  # The environment of the pool's daemons is not ours.
    (85, "MEMORY"): "200",  # We read MEMORY as the startd does; the tool read it as itself.
    (88, "MEMORY"): "2",  # A startd has no local name unless it is given one on its command line.
    (91, "DETECTED_CPUS"): "32",  # The machine's own, as it was in the recording.
}


def read_case(case, folder):
    for name, text in {"root.conf": case["config"], **case.get("files", {})}.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    return sw.Policy.read(folder / "root.conf", release="25.7.2")


@pytest.mark.parametrize("case", cases("config.jsonl", lambda case: not case.get("runs_program")))
def test_agrees_with_condor_config_val(case, tmp_path):
    for knob, result in case["results"].items():
        recorded = result["expanded"]
        if recorded["rc"] == 0 or recorded.get("stderr", "").startswith("Not defined"):
            expected = OWN_ANSWERS.get((case["id"], knob), recorded["stdout"] or None)
            assert read_case(case, tmp_path).expand(knob, MACHINE) == expected
        else:
            with pytest.raises(sw.InputError) as refusal:
                read_case(case, tmp_path).expand(knob, MACHINE)
            assert refusal.value.line


@pytest.mark.parametrize("case", cases("config.jsonl", lambda case: case.get("runs_program")))
def test_a_config_that_names_a_program_is_refused(case, tmp_path):
    with pytest.raises(sw.InputError, match="condor_config_val -dump"):
        read_case(case, tmp_path)


@pytest.mark.parametrize("file", ["condor_config_val_dump.txt", "condor_config_val_summary.txt"])
def test_the_detected_lines_of_a_dump_never_override_the_inventory(file):
    policy = sw.Policy.read(SAMPLES / file, release="25.7")
    assert policy.expand("MEMORY", MACHINE) == "1.5 * quantize( 64364, 1000 )"


def test_a_file_saved_on_windows_reads_like_a_clean_one(tmp_path):
    (tmp_path / "a.conf").write_bytes(b"\xef\xbb\xbfMemory = 1 + \\\r\n  2\r\n# caf\xe9\r\n")
    assert sw.Policy.read(tmp_path, release="25.7").expand("MEMORY") == "1 + 2"


def test_a_bad_line_is_named_with_its_file(tmp_path):
    (tmp_path / "10-site.conf").write_text("A = 1\n\njust words\n")
    with pytest.raises(sw.InputError, match=r"10-site.conf, line 3: `just words` is not a config line\. Write"):
        sw.Policy.read(tmp_path, release="25.7")


@pytest.mark.parametrize(
    "text",
    [
        "A = xxxxxxxx\n" + "A = $(A)$(A)\n" * 60,
        "A0 = x\n" + "".join(f"A{n + 1} = $(A{n})$(A{n})\n" for n in range(60)) + "A = $(A60)",
        "if true\n" * 500,
    ],
    ids=["self-doubling", "doubling", "nesting"],
)
def test_what_cannot_be_expanded_is_refused(text):
    with pytest.raises(sw.InputError):
        sw.Policy.parse(text, release="25.7").expand("A")


def test_our_own_environment_is_never_read(monkeypatch):
    monkeypatch.setenv("POOL_MIB", "999")
    policy = sw.Policy.parse("MEMORY = $ENV(POOL_MIB:4096)", release="25.7")
    table = sw.slots(policy, machine(4, 8192))
    assert table["memory_mib"].tolist() == [4096]
    assert "cannot know `$ENV(POOL_MIB:4096)`" in table.attrs["notes"][0]


def test_a_file_that_includes_itself_is_refused(tmp_path):
    (tmp_path / "a.conf").write_text("include : a.conf\n")
    with pytest.raises(sw.InputError, match="loop"):
        sw.Policy.read(tmp_path / "a.conf", release="25.7")


@pytest.mark.parametrize("case", cases("random_configs.jsonl"))
def test_a_random_config_expands_as_in_condor_config_val(case):
    def expanded(name):
        try:
            return (sw.Policy.parse(case["config"], release="25.7.2").expand(name, subsystem="TOOL") or "").strip()
        except sw.InputError:
            return None

    assert {name: expanded(name) for name in case["values"]} == case["values"]

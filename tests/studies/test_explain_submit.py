"""Submit text, against what condor_submit 10.1 to 25.7 made of it, and against other releases' source."""

import random
import re

import pytest

import slotwise as sw
from recorded import cases
from slotwise.classad.parser import parse
from slotwise.classad.tree import terms
from slotwise.policy.releases import version_of
from tables import machine, policy

NODE = machine(8, 16384)
PLATFORM = "ARCH = X86_64\nOPSYS = LINUX\n"
SLEEP = sw.Assumptions(image_size_kib=43)
VM = "universe = vm\nvm_type = kvm\n"
SIZES = ("Requirements", "Rank", "RequestMemory", "RequestCpus", "RequestDisk", "RequestGPUs", "ImageSize",
         "ExecutableSize", "JobUniverse", "JobVMMemory", "JobVM_VCPUS")  # fmt: skip
OF_RETRIES = ("RetryRequestMemory", "NextRequestMemory", "MaxRequestMemory", "TransformBody_RequestMemory")


def explained(text, config="", release="25.7", **options):
    return sw.explain(policy(config, release), NODE, text, **options)


def recorded_retries(attributes, first_mib):
    """The recorded TransformBody, carried out until it changes nothing."""
    fixed = "".join(f"{name} = {attributes[name]}\n" for name in OF_RETRIES[:3] if name in attributes)
    commands = re.findall(r"SET (\w+) ([^\x1e\"]*)", attributes.get("TransformBody_RequestMemory", ""))
    state, requests = {"RequestMemory": first_mib}, [first_mib]
    while commands:
        if requests[-1] > 2**40:  # It has no end.
            return requests[1:9]
        for name, expression in commands:
            state[name] = sw.evaluate(expression, fixed + "".join(f"{key} = {state[key]}\n" for key in state))
        if state["RequestMemory"] == requests[-1] and (len(requests) > 1 or "RetryRequestMemory" not in attributes):
            break
        requests.append(state["RequestMemory"])
    return requests[1:]


@pytest.mark.parametrize("case", [*cases("submit.jsonl"), *cases("submit-older.jsonl"), *cases("submit-drawn.jsonl")])
def test_each_recorded_submission(case):
    observed, config, release = case["observed"], PLATFORM + case["config"], case["htcondor"]
    if not observed["accepted"]:
        with pytest.raises(sw.InputError) as refusal:
            explained(case["submit"], config, release)
        assert refusal.value.line or "JOB_DEFAULT_REQUESTMEMORY" in refusal.value.cause
        return
    result, attributes = explained(case["submit"], config, release, assumptions=SLEEP), observed["attributes"]
    ours = result.ad | {"imagesize": result.ad["imagesize_raw"]}  # A dry run has no schedd to round it.
    for name in {*SIZES, *attributes} - {*OF_RETRIES, "TransformOnEvict"}:
        theirs = parse(attributes.get(name, "undefined"), version_of(release))
        assert terms("&&", parse(ours.get(name.lower(), "undefined"))) == terms("&&", theirs), name
    if "evaluated_without_machine" in observed:
        request = observed["evaluated_without_machine"].get("RequestMemory")
        assert result.request_memory_mib == (None if isinstance(request, str) else request)
    assert result.retry_requests_mib == recorded_retries(attributes, result.request_memory_mib)
    assert len(result.warnings) == len(re.findall(r"WARNING: \S", observed["stderr"]))


@pytest.mark.parametrize(
    ("text", "job", "expected"),
    [
        ("size = 2\nrequest_memory = $(size)GB\nsize = 3\nqueue\nsize = 4", 0, 3072),
        ("request_memory = $(size:5)GB", 0, 5120),
        ("a = 3 * 100\nrequest_memory = $INT(a)M\nqueue", 0, 300),
        ("request_memory = 1\nrequest_memory = $(request_memory)0\nqueue", 0, 10),
        ("request_memory = \\\n# why\n  2GB\nqueue", 0, 2048),
        ("\ufeffREQUEST_MEMORY\t=\t2 gb  \r\nQueue\r\n", 0, 2048),
        ("if defined big\nrequest_memory = 9G\nelse\nrequest_memory = 1G\nendif\nqueue", 0, 1024),
        ("request_memory = 1G\nqueue 2\nrequest_memory = 2G\nqueue", 1, 1024),
        ("request_memory = 1G\nqueue 2\nrequest_memory = 2G\nqueue", 2, 2048),
        ("request_memory = 100 + $(Process) * 10 + $(Step)\nqueue 2 in a b", 3, 131),
        ("request_memory = $(size)\nqueue name, size from (\n a 1G\n b, 2 G\n)", 1, 2048),
        ("request_memory = $(Item)\nqueue in [1:] (1G, 2G)", 0, 2048),
        ("request_memory = 1$(y)0$(z)\nqueue x, y, z from (\n a , 2\n)", 0, 102),
        ("queue request_memory in (1G 3G)", 1, 3072),
        ('arguments = $Fn(x) $ENV(HOME)\n+Home = "$ENV(HOME)"\nrequest_memory = 1G\nqueue x from list.txt', 0, 1024),
        ("+MemoryUsage = 800\nrequest_memory = MemoryUsage * 3 / 2", 0, 1200),
    ],
)
def test_macros_and_queue_statements(text, job, expected):
    assert explained(text, job=job).request_memory_mib == expected


@pytest.mark.parametrize(
    ("release", "text", "request_mib", "clauses"),
    [
        ("6.8", "request_memory = 2000", None, ["Memory * 1024 >= ImageSize"]),
        ("7.6.3", "image_size = 2MB", 3, ["TARGET.Memory * 1024 >= ImageSize", "RequestMemory * 1024 >= ImageSize"]),
        ("7.8", "request_memory = 2GB", 2048, ["TARGET.Memory >= RequestMemory"]),
        (
            "8.2",
            VM + "vm_memory = 2GB",
            2,
            ["TARGET.TotalMemory >= MY.JobVMMemory", "TARGET.VM_Memory >= MY.JobVMMemory"],
        ),
        ("24.0", "request_memory = 1GB\nretry_request_memory = 2GB", 1024, ["TARGET.Memory >= RequestMemory"]),
        ("24.0", "queue", 1, ["TARGET.Memory >= RequestMemory"]),
    ],
)
def test_older_releases(release, text, request_mib, clauses):
    result = explained(text, release=release)
    assert (result.request_memory_mib, result.retry_requests_mib) == (request_mib, [])
    assert [clause for clause in result.ad["requirements"].split(" && ") if "Memory" in clause] == clauses


@pytest.mark.parametrize(
    ("release", "text", "line", "cause"),
    [
        ("7.6.3", "request_memory = 2GB", 1, "without a unit"),
        ("24.0", "\nrequest_memory = 1GB, 2GB", 2, "not a ClassAd expression"),
        ("25.7", "x = 1\nrequest_memory 2GB", 2, "name = value"),
        ("25.7", "request_memory = 2GB # big", 1, "request_memory"),
        ("25.7", "+RequestMemory = 2GB", 1, "without a unit"),
        ("25.7", "request_memory = 1G\nretry_request_memory = 4G, 2G", 2, "does not increase"),
        ("25.7", "request_memory = $ENV(SIZE)", 1, "cannot know"),
        ("25.7", "a = $(b)\nb = $(a)\nrequest_memory = $(a)", 3, "circle"),
        ("25.7", "queue x from (\na", 1, "never ends"),
        ("25.7", "queue many", 1, "number of jobs"),
        ("25.7", "universe = standard", 1, "no universe"),
    ],
)
def test_what_cannot_be_read_is_refused_with_its_line(release, text, line, cause):
    with pytest.raises(sw.InputError, match=cause) as refusal:
        explained(text, release=release)
    assert refusal.value.line == line


@pytest.mark.parametrize("line", ["include command : {}", "include : {} |", "request_memory = $(x)\nqueue x from {} |"])
def test_a_program_that_the_text_names_is_not_run(line, tmp_path):
    with pytest.raises(sw.InputError, match="neither reads nor runs"):
        explained(line.format(f"/usr/bin/touch {tmp_path / 'ran'}"))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("text", "config", "request_mib", "has_clause"),
    [
        ("+RequestMemory = undefined", "", None, True),
        ("request_memory = 1", "SUBMIT_ATTRS = RequestMemory\nRequestMemory = 777", 1, False),
        ("request_memory = 1", "SUBMIT_ATTRS = +RequestMemory\nRequestMemory = 777", 777, True),
        ("request_memory = 9G\n+Requirements = true", "", 9216, False),
    ],
)
def test_forced_attributes_win(text, config, request_mib, has_clause):
    result = explained(text, config)
    assert (result.request_memory_mib, "RequestMemory" in result.ad["requirements"]) == (request_mib, has_clause)


def test_a_file_is_given_as_a_path_and_named_in_the_steps(tmp_path):
    (tmp_path / "job.sub").write_text("# mine\nrequest_memory = 2GB\nqueue\n", "utf-16")
    first = explained(tmp_path / "job.sub").steps.iloc[0]
    assert (first["knob"], first["file"], first["line"]) == ("request_memory", str(tmp_path / "job.sub"), 2)
    with pytest.raises(sw.InputError, match="Path"):
        explained("job.sub")


def test_mangled_text_gives_a_result_or_an_input_error():
    texts, rng, outcomes = [case.values[0]["submit"] for case in cases("submit.jsonl")], random.Random(1), set()
    scraps = ["$(", ")", "\n", "\\", ",", '"', "=", "queue ", " in (", "if ", "+", "1e999", "-", "{", "@=x", "error"]
    for _ in range(60):
        text = rng.choice(texts)
        cut = rng.randrange(len(text) // 2, len(text))
        try:
            outcomes.add(len(explained(text[:cut] + rng.choice(scraps) + text[cut + rng.randrange(3) :]).table))
        except sw.InputError as error:
            outcomes.add(error.file)
    assert outcomes == {1, "submit text"}

"""What a new job has, and what a transform can read of it.

Values are those of condor_submit -dry-run and condor_transform_ads 25.7.2, unless a test names the source.
"""

import pytest

import slotwise as sw
from tables import jobs, machine, policy

NODE = machine(8, 16384)
JOB = "request_memory = 3000\nrequest_cpus = 4\nlog = job.log\nuse_x509userproxy = true\nqueue"


def transforming(*bodies, config=""):
    blocks = "".join(f"JOB_TRANSFORM_T{number} @=end\n{body}\n@end\n" for number, body in enumerate(bodies))
    return policy(f"JOB_TRANSFORM_NAMES = {' '.join(f'T{number}' for number in range(len(bodies)))}\n{blocks}{config}")


def requiring(test):
    return f"SUBMIT_REQUIREMENT_NAMES = A\nSUBMIT_REQUIREMENT_A = {test}\n"


def starts(site, **columns):
    return len(sw.replay(site, NODE, jobs([3000], cpus=4, **columns)).attempts)


@pytest.mark.parametrize(
    ("body", "request_mib"),
    [
        ("SET RequestMemory $EVAL(RequestMemory * 2)", 6000),
        ("twice = MY.RequestMemory * 2\nSET RequestMemory $EVAL(twice)", 6000),
        (
            "small = RequestMemory < 2000\nif $EVAL(small)\nSET RequestMemory 1\nelse\nSET RequestMemory 2000\nendif",
            2000,
        ),
        ("EVALSET RequestMemory 2048 # two", 2048),
        ("EVALSET RequestMemory RequestCpus * 2048;", 8192),
        ("SET RequestMemory 2048 # SET reads the whole line, and skips it", 3000),
        ("SET Shard $RANDOM_INTEGER(0, 9)\nSET RequestMemory 5000", 5000),
        ('SET Home "$ENV(HOME)"\nSET RequestMemory 5000', 5000),
    ],
)
def test_a_transform_gives_one_request_in_explain_formula_and_a_replay(body, request_mib):
    site = transforming(body, config="MODIFY_REQUEST_EXPR_REQUESTMEMORY = RequestMemory")
    assert sw.explain(site, NODE, JOB).request_memory_mib == request_mib
    assert sw.formula(site, "slot").at(RequestMemory=3000, RequestCpus=4) == request_mib
    assert sw.replay(site, NODE, jobs([3000], cpus=4)).attempts["slot_memory_mib"].tolist() == [request_mib]


@pytest.mark.parametrize(
    "bodies",
    [
        ["SET Project $RANDOM_INTEGER(0, 9)"],
        ['SET Project "$(FULL_HOSTNAME)"'],
        ["include : /etc/condor/projects\nSET Project 1"],
        ['EVALSET Found userMap("Projects", Owner)', "COPY Found Project"],
        ['EVALSET Found userMap("Projects", Owner)', 'SET Project "$(MY.Found)"'],
        ['EVALSET Found userMap("Projects", Owner)', "if defined MY.Found\nSET Project 7\nendif"],
    ],
)
def test_what_a_transform_cannot_know_refuses_no_job(bodies):
    site = transforming(*bodies, config=requiring("Project =?= 7"))
    assert any("SUBMIT_REQUIREMENT_A reads" in note for note in sw.explain(site, NODE, JOB).notes)
    assert starts(site) == 1


def test_a_value_that_is_set_later_is_known_again():
    site = transforming('EVALSET Project userMap("Projects", Owner)', "SET Project 1", config=requiring("Project == 7"))
    with pytest.raises(sw.InputError, match="SUBMIT_REQUIREMENT_A is not met"):
        sw.explain(site, NODE, JOB)


@pytest.mark.parametrize(
    "test",
    [
        "TARGET.MaxHosts == 1 && TARGET.JobNotification == 0 && TARGET.JobLeaseDuration > 0",
        '!regexp("^/afs", TARGET.Iwd)',
        "TARGET.AuthTokenSubject =!= undefined && TARGET.RemoteWallClockTime == 0",
        "TARGET.UserLog =!= undefined",
        'TARGET.x509UserProxyVOName == "cms"',
        'regexp("@example.org$", TARGET.User)',
    ],
)
def test_an_attribute_that_the_job_has_and_the_text_does_not_show_refuses_no_job(test):
    site = policy(f"START = {test}\n{requiring(test)}")
    assert sw.explain(site, NODE, JOB).table["fits"].all()
    assert starts(site, user="ann") == 1


@pytest.mark.parametrize(("user", "config"), [("ann@example.org", ""), ("ann", "UID_DOMAIN = example.org")])
def test_user_ends_in_the_domain(user, config):
    ad = sw.explain(policy(config), NODE, JOB, user=user).ad
    assert (ad["owner"], ad["user"]) == ('"ann"', '"ann@example.org"')


@pytest.mark.parametrize("platform", [{"Arch": "aarch64"}, {"OpSys": "WINDOWS"}])
def test_the_access_points_platform_counts_only_if_the_config_tells_it(platform):
    node = machine(8, 16384, **platform)
    unsaid = sw.explain(policy(), node, JOB)
    assert unsaid.table["fits"].all()
    assert any("Taken as true" in note and "SubmitArch" in note for note in unsaid.notes)
    assert not sw.explain(policy("ARCH = X86_64\nOPSYS = LINUX"), node, JOB).table["fits"].any()


@pytest.mark.parametrize(
    ("text", "name", "value"),
    [
        ('small = $CHOICE(Process, small, large)\n+Size = "$(small)"', "size", '"small"'),
        ('large = $CHOICE(Process, small, large)\n+Size = "$(large)"', "size", '"small"'),
        ('sizes = small, large\n+Size = "$CHOICE(1, sizes)"', "size", '"large"'),
        ("+Windows = $(IsWindows)", "windows", "0"),
        ("should_transfer_files = ALWAYS", "shouldtransferfiles", '"YES"'),
        ('should_transfer_files = NEVER\ntransfer_input_files = ""', "shouldtransferfiles", '"NO"'),
        ("when_to_transfer_output = ONEXIT", "whentotransferoutput", '"ON_EXIT"'),
    ],
)
def test_submit_text(text, name, value):
    assert sw.explain(policy(), NODE, f"{text}\nqueue").ad[name] == value


def test_a_request_that_a_dags_vars_would_fill_is_named():
    told = sw.explain(policy(), NODE, "request_memory = $(memory)\nqueue")
    assert told.request_memory_mib == 128
    assert any(note.startswith("request_memory (submit text, line 1) is empty") for note in told.notes)

"""A release as people type it, or paste it from a terminal."""

import json

import pytest
from typer.testing import CliRunner

import slotwise as sw
from recorded import SITE
from slotwise.cli import app
from tables import machine

PRINTED = "$CondorVersion: 25.7.2 2026-03-16 $\n$CondorPlatform: X86_64-AlmaLinux_9.7 $\n"


@pytest.mark.parametrize(
    ("text", "release"),
    [
        (PRINTED, "25.7.2"),
        (PRINTED.replace("\n", "\r\n"), "25.7.2"),
        (PRINTED.replace("\n", ""), "25.7.2"),
        (f"[ann@10.0.0.7 condor-9.0.1]$ condor_version\n{PRINTED}[ann@10.0.0.7 condor-9.0.1]$ ", "25.7.2"),
        (PRINTED * 2, "25.7.2"),
        ("$CondorVersion: 25.7.2 2026-03-11 BuildID: 881773 PackageID: 25.7.2-1+ubu24 GitSHA: 433de0b3 $", "25.7.2"),
        ("$CondorVersion: 8.9.8 Jun 30 2020 BuildID: 508520 PackageID: 8.9.8-0.508520 $", "8.9.8"),
        ("$CondorVersion: 7.8.0 Apr 30 2012 PRE-RELEASE-UWCS $\n$CondorPlatform: X86_64-RedHat_6.5 $", "7.8.0"),
        ('CondorVersion = "$CondorVersion: 24.0.5 Feb 14 2025 BuildID: 740101 $"', "24.0.5"),
        (": 25.7.2 2026-03-16 $\n: X86_64-AlmaLinux_9.7 $", "25.7.2"),
        ("8.2.6 Dec  2 2014", "8.2.6"),
        ("HTCondor 24.0", "24.0"),
        (" v25.10\n", "25.10"),
    ],
)
def test_the_version_is_taken_out_of_what_is_around_it(text, release):
    assert sw.Policy(text) == sw.Policy("23.0").under(text) == sw.Policy(release)
    assert sw.Policy.parse("MEMORY = 1", text).release == release


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("$CondorPlatform: X86_64-AlmaLinux_9.7 $", "is not an HTCondor version"),
        ("25.7 24.0", "is not an HTCondor version"),
        ("$CondorVersion: 25.7.2222 $", "is not an HTCondor version"),
        (f"{PRINTED}$CondorVersion: 24.0.5 Feb 14 2025 $", "names both HTCondor 25.7.2 and 24.0.5"),
        ("$CondorVersion: 6.1.10 Nov 23 1999 $", "does not model HTCondor 6.1.10"),
    ],
)
def test_a_text_that_names_no_one_release_is_refused(text, cause):
    with pytest.raises(sw.InputError, match=cause):
        sw.Policy(text)


def test_only_the_bare_version_goes_further(tmp_path, capsys):
    (tmp_path / "site.conf").write_text("MEMORY = 9000\n")
    assert sw.Policy.read(tmp_path / "site.conf", PRINTED).sources[0].release == "25.7.2"
    assert sw.read_site(SITE, PRINTED).policy.sources[0].release == "25.7.2"
    assert "CondorPlatform" not in capsys.readouterr().out
    assert sw.check(sw.Policy("10.0"), machine(8, 16000), upgrade_to=PRINTED).inputs.options["upgrade_to"] == "25.7.2"
    result = CliRunner().invoke(app, ["slots", "--sample", "campus", "--release", PRINTED, "--json"])
    assert json.loads(result.stdout)["release"] == "25.7.2"

"""Stand-ins for HTCondor's tools and bindings, which serve the recorded site. Nothing opens a connection."""

import os
import re
import sys
from types import SimpleNamespace

import pytest

from recorded import SITE
from slotwise.inputs import live

try:
    import htcondor2
except ImportError:
    htcondor2 = None

RECORDED_AT_S = 1798850160
SCHEDD = "condor@submit.example.org"

_TOOL = r"""#!/bin/sh
tool=${0##*/}
echo "$tool $*" >> "$CALLS"
if [ -n "$SILENT" ] && echo "$tool $*" | grep -qE -e "$SILENT"; then echo "Failed to connect" >&2; exit 1; fi
form=summary; attributes=; previous=
for word; do
    [ "$word" = -dump ] && form=dump
    [ "$previous" = -attributes ] && attributes=$word
    previous=$word
done
ads() { if [ -n "$attributes" ]; then grep -iE "^(($(echo "$attributes" | tr , '|')) = |$)" "$1"; else cat "$1"; fi; }
case "$tool $*" in
    condor_config_val*-pool*-name*) ;;
    condor_config_val*-pool*) echo "Error: you must specify -name with -pool" >&2; exit 1 ;;
esac
cd "$SITE"
case "$tool $*" in
    condor_version*) cat condor_version.txt ;;
    condor_status*-schedd*-af\ Name) sed -n 's/^Name = "\(.*\)"/\1/p' status_schedd_long.txt ;;
    condor_status*-negotiator\ -af\ Name) sed -n 's/^Name = "\(.*\)"/\1/p' status_negotiator_long.txt ;;
    condor_status*-af\ Name) sed -n 's/^Name = "\(.*\)"/\1/p' status_long.txt ;;
    condor_status*-schedd\ -long) cat status_schedd_long.txt ;;
    condor_status*-long) cat status_long.txt ;;
    condor_userprio*-allusers\ -long) cat userprio_long.txt ;;
    condor_q*-allusers\ -long*) ads q_global_long.txt ;;
    condor_history*-long*) ads history_long.txt ;;
    condor_config_val\ FULL_HOSTNAME) echo "$OWN_HOST" ;;
    condor_config_val*-negotiator*) cat config_manager_$form.txt ;;
    condor_config_val*-name\ condor@submit.example.org\ -schedd*) cat config_submit_$form.txt ;;
    condor_config_val*-name\ node01.example.org\ -startd*) cat config_node01_$form.txt ;;
    condor_config_val*-name\ node02.example.org\ -startd*) cat config_node02_$form.txt ;;
    *) echo "unknown command" >&2; exit 1 ;;
esac
"""


def with_tools(folder, monkeypatch, site=SITE):
    """Returns the file that lists their calls. Those that match the variable SILENT fail."""
    folder.mkdir()
    for name in ("status", "history", "q", "config_val", "userprio", "version"):
        (tool := folder / f"condor_{name}").write_text(_TOOL)
        tool.chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("SITE", str(site))
    monkeypatch.setenv("CALLS", str(folder / "calls"))
    monkeypatch.setitem(sys.modules, "htcondor2", None)
    monkeypatch.setattr(live, "time", SimpleNamespace(time=lambda: RECORDED_AT_S))
    return folder / "calls"


class Bindings:
    """Stands in for the module and its classes, with the bindings' own parameter names."""

    def __init__(self, monkeypatch):
        if htcondor2 is None:
            pytest.skip("the bindings are not installed")
        monkeypatch.setitem(sys.modules, "htcondor2", htcondor2)  # The parser needs it.
        self.classad2 = pytest.importorskip("classad2")
        names = ("status_long", "history_long", "q_global_long", "userprio_long_modular", "status_schedd_long")
        self.slots, self.jobs, self.queue, self.accounts, self.schedds = (
            [self.classad2.parseOne(ad) for ad in (SITE / f"{name}.txt").read_text().strip().split("\n\n")]
            for name in names
        )
        self.projections, self.silent, self._failure = [], set(), htcondor2.HTCondorException
        module = SimpleNamespace(
            Collector=lambda pool: self,
            Schedd=lambda location: self._schedd(location["Name"]),
            Negotiator=lambda location: SimpleNamespace(getPriorities=lambda: self.accounts),
            RemoteParam=self._expanded_config,
            **{name: getattr(htcondor2, name) for name in ("AdType", "DaemonType", "HTCondorException")},
        )
        monkeypatch.setitem(sys.modules, "htcondor2", module)
        monkeypatch.setenv("PATH", "")
        monkeypatch.setattr(live, "time", SimpleNamespace(time=lambda: RECORDED_AT_S))

    def locateAll(self, daemon_type):
        return self.schedds

    def locate(self, daemon_type):
        return {"Name": "condor@manager.example.org"}

    def query(self, ad_type):
        return self.slots

    def _schedd(self, name):
        if name in self.silent:
            raise self._failure("Failed to connect")
        return SimpleNamespace(query=lambda projection: self._projected(self.queue, projection), history=self._history)

    def _history(self, constraint=None, projection=(), match=-1, since=None):
        given = []
        for ad in self.jobs:
            if len(given) == match or (since and self.classad2.ExprTree(since).eval(ad)):
                break
            if not constraint or self.classad2.ExprTree(constraint).eval(ad):
                given.append(ad)
        return self._projected(given, projection)

    def _projected(self, ads, projection):
        self.projections.append(projection)
        return [self.classad2.ClassAd({name: ad.lookup(name) for name in projection if name in ad}) for ad in ads]

    def _expanded_config(self, location):
        """As a daemon answers the bindings: a macro that it does not know is empty, and an empty knob not defined."""
        host = location["Name"].rpartition("@")[2].partition(".")[0]
        if not (file := SITE / f"config_{host}_dump.txt").exists():
            raise self._failure("Failed to connect")
        entries = re.findall(r"(?m)^([\w.]+) (?:= (.*)|@=end\n((?s:.*?))\n@end)", file.read_text())
        texts = {name.upper(): line or lines for name, line, lines in entries}

        def expanded(text):
            return re.sub(r"\$\((\w+)(?::(\w*))?\)", lambda at: expanded(texts.get(at[1].upper(), at[2] or "")), text)

        return {name: expanded(texts[name.upper()]) or "Not defined" for name, _, _ in entries}

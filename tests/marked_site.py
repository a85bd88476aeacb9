"""A synthetic site with a marker in every place where an input can hold a name."""

import numpy as np
import pandas as pd

import slotwise as sw
from slotwise.views.options import Options

MARKER = "qzmark"
"""Each name is this, and a word for its place."""

STUDIES = (
    *("compare", "compare-hardware", "replay", "replay-named-jobs", "risk", "backtest", "sweep", "recommend"),
    *("rollout", "check", "explain", "explain-clause", "formula", "formula-macro", "profile", "profile-machines"),
    *("advise", "advise-by-attribute", "diagnose", "diagnose-config", "slots", "verify", "vms", "options"),
)
CONFIG = """\
# QZcomment
include ifexist : /QZincludedir/QZabsent.conf
LOCAL_CONFIG_FILE = /QZlocaldir/QZlocalfile
use FEATURE : PartitionableSlot
use ROLE : Execute, Submit, CentralManager
CONDOR_HOST = QZcm.QZdomain.org
FLOCK_TO = QZflock-01.QZother.edu, 192.0.2.77
USER_JOB_WRAPPER = /home/QZhome/QZwrap.sh
GROUP_NAMES = group_QZgroup, group_QZgroup.QZsubgroup
GROUP_QUOTA_group_QZgroup = 10
GROUP_QUOTA_DYNAMIC_group_QZgroup.QZsubgroup = 0.5
QZlicence_LIMIT = 4
CONCURRENCY_LIMIT_DEFAULT_QZlicences = 2
MACHINE_RESOURCE_QZdevice = 2
QZlocal.MEMORY = 4096
STARTD_CRON_JOBLIST = QZcron
STARTD_CRON_QZcron_EXECUTABLE = /usr/libexec/QZprobe
QZSTEP = 256
QZadmin = QZuser_a
QZslotattr = "QZslotvalue"
STARTD_ATTRS = QZslotattr
QZsubmitattr = "QZsubmitvalue"
SUBMIT_ATTRS = QZsubmitattr
if defined QZcondition
  RESERVED_MEMORY = 100
endif
MODIFY_REQUEST_EXPR_REQUESTMEMORY = quantize(RequestMemory, {$(QZSTEP)})
JOB_DEFAULT_REQUESTMEMORY = ifThenElse(QZproject =?= "QZprojecta", 2048, 1024$(QZunset))
START = (Owner != "QZbanned" || Owner == "$(QZadmin)") && !stringListMember(Owner, "QZlist1,QZlist2") \\
  && TARGET.QZunknownattr =!= "QZunknownvalue" && regexp("^QZhost|QZregexp", Machine)
PREEMPT = QZfunction(Memory) > 1 && MY.QZrack == "QZracka"
WANT_HOLD_REASON = "ask QZhelpdesk at QZmail@QZmaildomain.org"
SYSTEM_PERIODIC_HOLD_NAMES = QZholdrule
SYSTEM_PERIODIC_HOLD_QZholdrule = ResidentSetSize > 4096 * RequestMemory && Owner != "$ENV(QZenv)"
JOB_TRANSFORM_NAMES = QZtransform
JOB_TRANSFORM_QZtransform @=QZtag
  # QZinnercomment
  REQUIREMENTS Owner == "QZuser_b"
  QZvariable = 1
  SET QZsetattr "QZsetvalue"
  EVALSET RequestMemory RequestMemory + $(QZvariable)
@QZtag
SUBMIT_REQUIREMENT_NAMES = QZrequirement
SUBMIT_REQUIREMENT_QZrequirement = Owner != "QZuser_c"
SUBMIT_REQUIREMENT_QZrequirement_REASON = "QZreason is not welcome"
MEMORY_QZ = 1
"""
SUBMIT = """\
# QZsubmitcomment
executable = /home/QZhome/QZprogram
arguments = --QZargument QZinput.dat
QZsubmitmacro = 1500
request_memory = $(QZsubmitmacro)
request_QZdevice = 1
accounting_group = group_QZgroup
concurrency_limits = QZlicence
+QZplusattr = "QZplusvalue"
requirements = Machine != "QZavoided.QZdomain.org" && TARGET.QZwanted =?= "QZwantedvalue" || Memory > 0
QZmisspelt_memory = 3
queue QZitemvar in (QZitem1, QZitem2)
"""


def marked(text):
    return text.replace("QZ", MARKER)


def _history():
    """Two schedds, and a job that the reader leaves out."""
    rng, ads = np.random.default_rng(0), []
    for number in range(120):
        start_s = 1030 + 300 * number
        ad = {
            "GlobalJobId": f'"QZschedd{number % 2}.QZdomain.org#{number // 2}.0#1000"',
            "ClusterId": number // 2,
            "ProcId": 0,
            "QDate": start_s - 30,
            "JobStartDate": start_s,
            "JobCurrentStartDate": start_s,
            "JobStatus": 4,
            "JobUniverse": 7 if number == 5 else 5,
            "Owner": f'"QZuser_{"c" if number == 8 else "ab"[number % 2]}"',
            "User": '"QZuser_a@QZuiddomain.org"',
            "AccountingGroup": '"group_QZgroup.QZuser_a"',
            "ConcurrencyLimits": '"QZlicence:2,QZotherlicence"',
            "QZproject": '"QZprojecta"',
            "Cmd": '"/home/QZhome/QZcommand"',
            "LastRemoteHost": '"slot1_1@QZhostgone.QZdomain.org"',
            "NumJobStarts": 1,
            "RemoteWallClockTime": 7200,
            "RequestCpus": 1,
            "RequestMemory": 99999 if number == 11 else 4096,
            "Requirements": '(TARGET.QZjobwants =!= "QZjobstring") && (TARGET.Memory >= RequestMemory)',
            "ResidentSetSize_RAW": int(rng.uniform(1500, 2500)) * 1024,
        }
        ads.append("".join(f"{name} = {value}\n" for name, value in ad.items()))
    return "\n".join(ads)


def studies(folder):
    """Each study of the site, by a name of its own, as a function that makes it."""
    folder = folder / marked("QZfolder with QZblank")
    (folder / "config.d").mkdir(parents=True)

    def file(name, text):
        (path := folder / marked(name)).write_text(marked(text))
        return path

    file("config.d/50-QZconfigfile.conf", CONFIG)
    file("config.d/zzz-QZlastfile", "CLAIM_WORKLIFE = 600\n")
    by_class = {marked("QZhostbig*"): file("QZclassfile.conf", "RESERVED_MEMORY = 512 * $(QZclassmacro:1)\n")}
    today = sw.Policy.read(folder / "config.d", "25.7", execute=by_class)
    inventory = (
        "name,count,cpus,ram_mib,QZrack,QZlive_expr\n"
        'QZhostbig.QZdomain.org,1,8,16384,QZracka,"Owner == ""QZcellstring"""\n'
        "QZhostclass,2,8,8192,QZrackb,QZcellattr\n"
        "Total,3,24,32768,,\n"
    )
    machines, jobs = sw.read_machines(file("QZmachines.csv", inventory)), sw.read_jobs(file("QZjobs.txt", _history()))
    jobs.attrs["notes"] += [marked("The reader passed over 1 file (QZunread.bak).")]
    jobs.attrs[marked("QZattrkey")] = marked("QZattrvalue")
    varied = jobs.assign(**{marked("QZproject"): np.resize([marked("QZprojecta"), marked("QZprojectb")], len(jobs))})
    named_jobs = pd.DataFrame(
        {"job": [marked(f"QZjob_{n}") for n in range(4)], "submit_s": 0, "runtime_s": 60, "cpus": [1, 1, 1, 99]}
    )
    named_jobs["Tags"] = [[marked("QZlistcell")]] * 4
    changes = {
        "QZFACTOR": 2,
        "MEMORY": "$(QZFACTOR) * $(DETECTED_MEMORY)",
        "MODIFY_REQUEST_EXPR_REQUESTMEMORY": 'ifThenElse(QZproject =?= "QZnewproject", 512, RequestMemory)',
        "GROUP_QUOTA_group_QZnewgroup": 5,
        "START": '$(START) && Owner != "QZnewuser"',
    }
    proposal = today.updated(**{marked(knob): marked(str(text)) for knob, text in changes.items()})
    proposal = proposal.updated(where=marked("QZnosuchclass"), RESERVED_MEMORY=1)
    grid = {marked("QZSTEP"): [128, marked("$(QZgridmacro:512)"), marked('"QZgridstring" +')]}
    space = {"MEMORY": (marked("$(QZspacemacro:1.25) * $(DETECTED_MEMORY)"),)}
    other_machines = machines.assign(name=[marked("QZhostnew"), marked("QZhostnewer")])
    added = machines.head(1).assign(name=marked("QZhostadded"), config_of=machines["name"][0], cpus=16)
    bought = pd.concat([machines.assign(ram_mib=[32768, 8192], count=1), added], ignore_index=True)
    clause = marked('TARGET.QZclauseattr == "QZclausestring" && Machine == "QZhostclass-1"')
    return {
        "compare": lambda: sw.compare(today, proposal, machines, jobs, seeds=3),
        "compare-hardware": lambda: sw.compare(
            sw.Scenario(today, machines, jobs), sw.Scenario(today, other_machines, jobs), seeds=2
        ),
        "options": lambda: Options.of(
            {
                marked(name): sw.compare(sw.Scenario(today, machines, jobs), sw.Scenario(*side, jobs), seeds=2)
                for name, side in {"QZfirst": (today, other_machines), "QZsecond": (proposal, bought)}.items()
            }
        ),
        "replay": lambda: sw.replay(today, machines, jobs),
        "replay-named-jobs": lambda: sw.replay(today, machines, named_jobs),
        "risk": lambda: sw.risk(proposal, machines, jobs, baseline=today),
        "backtest": lambda: sw.backtest(today, machines, jobs, seeds=2),
        "sweep": lambda: sw.sweep(today, machines, jobs, grid, seeds=2),
        "recommend": lambda: sw.recommend(today, machines, jobs, space=space, limits=sw.Limits(max_risk=1)),
        "diagnose": lambda: sw.diagnose(today, machines, jobs),
        "diagnose-config": lambda: sw.diagnose(today, machines),
        "advise": lambda: sw.advise(today, machines, jobs),
        "advise-by-attribute": lambda: sw.advise(today, machines, varied, ["group", marked("QZproject"), "Owner"]),
        "rollout": lambda: sw.rollout(today, proposal, machines, jobs),
        "check": lambda: sw.check(proposal, machines, jobs, baseline=today),
        "explain": lambda: sw.explain(
            today, machines, file("QZjob.sub", SUBMIT), clause=clause, user=marked("QZexplained")
        ),
        "explain-clause": lambda: sw.explain(today, machines, clause),
        "formula": lambda: sw.formula(proposal, "MODIFY_REQUEST_EXPR_REQUESTMEMORY").on(machines.iloc[0]),
        "formula-macro": lambda: sw.formula(today, marked("QZSTEP")),
        "profile": lambda: sw.profile(jobs),
        "profile-machines": lambda: sw.profile(machines),
        "slots": lambda: sw.slots(proposal, machines),
        "verify": lambda: sw.verify(
            sw.Scenario(today, machines, jobs),
            sw.Scenario(proposal, other_machines.assign(recorded_memory_mib=[15872, 8192]), jobs),
        ),
        "vms": lambda: sw.vms(today.updated(VM_MEMORY=4096), machines, 1024),
    }

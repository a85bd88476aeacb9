"""Reading machines and jobs from a file, whose form is told by its content."""

import os
import warnings
from pathlib import Path

import pandas as pd

from slotwise.errors import InputError, InputWarning, Place, excerpt
from slotwise.files import read_text
from slotwise.inputs import ad_files, native, swf
from slotwise.inputs.job_ads import jobs_from
from slotwise.inputs.remarks import Remarks
from slotwise.inputs.slot_ads import machines_from
from slotwise.inputs.tables import JOB_COLUMNS, MACHINE_COLUMNS, checked_jobs, checked_machines

_GIVE_MACHINES = "Give the output of `condor_status -long` or `-json`, or a CSV file with name, cpus and ram_mib"
_GIVE_JOBS = (
    "Give the output of `condor_history -long` or `-json`, SWF, or a CSV file with submit_s, runtime_s and cpus"
)


def read_machines(path: str | os.PathLike[str]) -> pd.DataFrame:
    """The machines table, from `condor_status -long` or `-json` output or a native CSV file, gzipped or not."""
    file, text, remarks = str(path), read_text(Path(path).expanduser()), Remarks()
    if header := native.find_header(text, MACHINE_COLUMNS):
        table, origin = native.read_table(text, file, header, MACHINE_COLUMNS)
    elif ad_files.holds_ads(text):
        table, origin = machines_from(ad_files.read_ads(text, file), file, remarks)
    else:
        raise _unknown_form(text, file, _GIVE_MACHINES)
    if table.empty:
        raise InputError("there are no machines in it", _GIVE_MACHINES, Place(file))
    machines = checked_machines(table, origin)
    remarks.attach_to(machines)
    return machines


def read_jobs(path: str | os.PathLike[str]) -> pd.DataFrame:
    """The jobs table, from `condor_history -long` or `-json` output, SWF or a native CSV file, gzipped or not.

    Records that are sound but unusable, such as a job that never ran, are left out with an InputWarning. Every replay
    of the table lists them.
    """
    file, text, remarks = str(path), read_text(Path(path).expanduser()), Remarks()
    if header := native.find_header(text, JOB_COLUMNS):
        table, origin = native.read_table(text, file, header, JOB_COLUMNS)
    elif ad_files.holds_ads(text):
        table, origin = jobs_from(ad_files.read_ads(text, file), file, remarks)
    elif swf.is_swf(text):
        table, origin = swf.jobs_from_swf(text, file, remarks)
    else:
        raise _unknown_form(text, file, _GIVE_JOBS)
    if table.empty:
        raise InputError(" ".join(["there are no jobs to replay.", *remarks.omissions()])[:-1], _GIVE_JOBS, Place(file))
    jobs = checked_jobs(table, origin)
    remarks.attach_to(jobs)
    for omission in remarks.omissions():
        warnings.warn(f"{file}: {omission}", InputWarning, stacklevel=2)
    return jobs


def _unknown_form(text: str, file: str, advice: str) -> InputError:
    for number, line in enumerate(text[:10_000].splitlines(), 1):
        if line.strip():
            return InputError(f"{excerpt(line)} starts no form that Slotwise reads", advice, Place(file, number))
    return InputError("the file is empty", advice, Place(file))

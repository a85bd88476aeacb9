"""File transfer, as far as it decides which slots a job matches."""

import re

from slotwise.classad.parser import parse
from slotwise.classad.tree import Attribute, Expr, Literal, all_of, apply
from slotwise.errors import InputError, excerpt
from slotwise.policy.config import Config
from slotwise.rules.attributes import UNIVERSES
from slotwise.rules.submit.catalogue import known
from slotwise.rules.submit.file import SubmitFile
from slotwise.rules.submit.memory import SUBMIT, names_in
from slotwise.rules.submit.submission import Submission

_MODES = {name: name for name in ("YES", "NO", "IF_NEEDED")}
_MODES |= {"TRUE": "YES", "ALWAYS": "YES", "FALSE": "NO", "NEVER": "NO", "AUTO": "IF_NEEDED"}
_TIMES = {name: name for name in ("ON_EXIT", "ON_EXIT_OR_EVICT", "ON_SUCCESS", "NEVER")}
_TIMES |= {"ONEXIT": "ON_EXIT", "ALWAYS": "ON_EXIT_OR_EVICT", "ONSUCCESS": "ON_SUCCESS"}
_TIMES |= {"NONE": "NEVER", "NULL": "NEVER"}
_SAME_FILES = "TARGET.FileSystemDomain == MY.FileSystemDomain"
_ENCRYPTION = {f"{dont}encrypt{way}files" for dont in ("", "dont") for way in ("input", "output")}
_SCHEME = re.compile(r"(?:^|[,=])\s*(?:[a-z][a-z0-9.+-]*[.+-])?([a-z][a-z0-9]*)://", re.IGNORECASE)
"""In `box+https://`, the part before the method names a credential."""


def set_transfer(config: Config, file: SubmitFile, job: Submission) -> None:
    if job.universe.is_vm:
        job.ad["shouldtransferfiles"] = Literal("YES")
        return
    should, when = known(file, job, "should_transfer_files"), known(file, job, "when_to_transfer_output")
    for command, choices in ((should, _MODES), (when, _TIMES)):
        if command and command.text.upper() not in choices:
            cause = f"condor_submit rejects {command.name} = {excerpt(command.text)}"
            raise InputError(cause, f"Choose from {', '.join(dict.fromkeys(choices.values()))}", command.place)
    default = str(job.value("ShouldTransferFiles") if "shouldtransferfiles" in job.ad else "")
    default = default or config.text("SUBMIT_DEFAULT_SHOULD_TRANSFER_FILES", SUBMIT) or ""
    mode = _MODES.get((should.text if should else default).upper(), "IF_NEEDED")
    time = _TIMES[when.text.upper()] if when else None
    if not should and mode == "IF_NEEDED" and time == "ON_EXIT_OR_EVICT":
        mode = "YES"
    if when and ((mode == "NO") != (time == "NEVER") or (mode, time) == ("IF_NEEDED", "ON_EXIT_OR_EVICT")):
        cause = f"{when.name} = {when.text} contradicts should_transfer_files = {mode}"
        raise InputError(cause, "Change one of them", when.place)
    moved = ["transferinput", "transferoutput", *(["containerimage"] if _moved_image(config, job) else [])]
    if mode == "NO" and (listed := next((job.sources.get(name) for name in moved if _text(job, name)), None)):
        raise InputError(f"{listed.name} contradicts should_transfer_files = NO", "Change one of them", listed.place)
    job.ad["shouldtransferfiles"] = Literal(mode)
    if should:
        job.sources["shouldtransferfiles"] = should.source
    if mode != "NO":
        job.ad["whentotransferoutput"] = Literal(time or "ON_EXIT")


def transfer_clauses(config: Config, job: Submission, named: set[str]) -> list[Expr]:
    """`named` is what the job's Requirements read of the slot."""
    if job.universe.number in (UNIVERSES["local"], UNIVERSES["scheduler"], UNIVERSES["grid"]):
        return []
    mode, knows_domain = str(job.value("ShouldTransferFiles")).upper(), "filesystemdomain" in named
    if mode == "NO":
        return [] if knows_domain else [parse(_SAME_FILES)]
    if named & {"hasfiletransfer", "hasjobtransferplugins"}:
        return []
    needs = ["TARGET.HasJobTransferPlugins" if _text(job, "TransferPlugins") else "TARGET.HasFileTransfer"]
    if _ENCRYPTION & {*job.ad} and "hasperfileencryption" not in named:
        needs.append("TARGET.HasPerFileEncryption")
    is_recent = job.value("PreserveRelativePaths") is True or _text(job, "WhenToTransferOutput") == "ON_SUCCESS"
    if (is_recent or "transfercheckpoint" in job.ad) and config.release.version >= (8, 9, 7):
        needs.append('versioncmp(split(TARGET.CondorVersion)[1], "8.9.7") >= 0')
    if job.value("RequireCommonFilesTransfer") is True and config.release.version >= (25, 4):
        needs.append("TARGET.HasCommonFilesTransfer >= 2")
    clauses = [parse(text) for text in needs]
    if "hasfiletransferpluginmethods" not in named:
        offered = Attribute("HasFileTransferPluginMethods", "target")
        clauses += [apply("stringlistimember", Literal(method), offered) for method in _methods(config, job)]
    return [all_of(*clauses) if mode == "YES" or knows_domain else apply("||", parse(_SAME_FILES), all_of(*clauses))]


def _text(job: Submission, name: str) -> str:
    return value if isinstance(value := job.value(name), str) else ""


def _moved_image(config: Config, job: Submission) -> str:
    """The container's image, if it is sent like an input file."""
    image, shared = _text(job, "ContainerImage"), names_in(config, "CONTAINER_SHARED_FS", SUBMIT) or ["/cvmfs"]
    stays = job.value("TransferContainer") is False or image.startswith(("docker:", "oras:", *shared))
    return "" if stays or job.runtime != "Container" else image


def _methods(config: Config, job: Submission) -> list[str]:
    """The kinds of URL that the job names, and brings no plugin for."""
    urls = [_text(job, name) for name in ("TransferInput", "OutputDestination", "TransferOutputRemaps")]
    urls.append(_moved_image(config, job))
    own = {
        method.lower()
        for plugin in _text(job, "TransferPlugins").split(";")
        for method in plugin.partition("=")[0].replace(",", " ").split()
    }
    methods = {method.lower(): method for text in urls for method in _SCHEME.findall(text)}
    return [methods[name] for name in sorted(methods.keys() - own)]

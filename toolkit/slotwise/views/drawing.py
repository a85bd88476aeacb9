"""Charts as SVG, and laid-out pages as PDF, also where a login node caps the address space.

vl-convert would draw with V8, which reserves 64 GB as it starts and aborts the process if it cannot. So its copy of
Vega runs in QuickJS. The other libraries abort too when memory runs out, so under a cap they get a process apart.
"""

import json
import mmap
import os
import pickle
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from slotwise.errors import InputError

_HERE = Path(__file__).parent
_FEW_THREADS = {"MALLOC_ARENA_MAX": "1", "RAYON_NUM_THREADS": "1", "TOKIO_WORKER_THREADS": "1"}
"""Each thread reserves address space, and login nodes have many cores."""
_ROOM_BYTES = 2**29
"""For the libraries that a report loads, and its threads."""
_WANT_OF_ROOM = re.compile(r"allocate memory|failed to map segment|start new thread")
_ENTRY = "globalThis.embed = vegaEmbed;"
_BUNDLER = f"""
import sys, vl_convert
sys.stdout.buffer.write(vl_convert.javascript_bundle({_ENTRY!r}, vl_version=sys.argv[1]).encode())
"""
_bundles: "dict[str, Future[subprocess.CompletedProcess[bytes]]]" = {}
_Drawn = TypeVar("_Drawn")


def _cap_bytes() -> int | None:
    """What `ulimit -v` has set."""
    if sys.platform == "win32":
        return None
    import resource

    cap = resource.getrlimit(resource.RLIMIT_AS)[0]
    return None if cap == resource.RLIM_INFINITY else cap


def _too_little(cap_bytes: int) -> InputError:
    return InputError(
        f"`ulimit -v` allows {cap_bytes / 2**30:.1f} GiB of address space, which is too little to make this report",
        "Raise that limit, or use another machine",
    )


@contextmanager
def within_address_space() -> Iterator[None]:
    """Turns a want of address space into an InputError, before a compiled library meets it and aborts."""
    cap_bytes = _cap_bytes()
    if cap_bytes is None:
        yield
        return
    try:
        mmap.mmap(-1, _ROOM_BYTES, prot=mmap.PROT_READ).close()
        yield
    except (MemoryError, OSError, ImportError, RuntimeError) as error:
        if isinstance(error, MemoryError) or _WANT_OF_ROOM.search(str(error)):
            raise _too_little(cap_bytes) from None
        raise


def chart_svgs(specs: Sequence[Mapping[str, Any]]) -> list[str]:
    """Takes Vega-Lite specs."""
    return _apart_if_capped(_svgs, specs) if specs else []


def chart_as_vega_and_png(spec: Mapping[str, Any], scale: float) -> tuple[dict[str, Any], bytes]:
    """Takes a Vega-Lite spec."""
    return _apart_if_capped(_vega_and_png, spec, scale)


def svgs_ahead(specs: Sequence[Mapping[str, Any]]) -> Callable[[], list[str]]:
    """Has them drawn on another core meanwhile. Calling the result waits for them."""
    if _cap_bytes() is not None:
        return cache(lambda: chart_svgs(specs))
    return ThreadPoolExecutor(1).submit(lambda: _apart(_svgs, specs, _vega_for(specs[0]))).result


def typeset_pdf(page: Mapping[str, Any], charts: Mapping[str, str], pictures: Mapping[str, str]) -> bytes:
    """`page` is the data of report.typ. It names files, which `charts` and `pictures` have as SVG."""
    return _apart_if_capped(_pdf, page, charts, pictures)


def _apart_if_capped(draw: Callable[..., _Drawn], *arguments: Any) -> _Drawn:
    cap_bytes = _cap_bytes()
    if cap_bytes is None:
        return draw(*arguments)
    try:
        return _apart(draw, *arguments)
    except RuntimeError as error:
        raise _too_little(cap_bytes) from error


def _apart(draw: Callable[..., _Drawn], *arguments: Any) -> _Drawn:
    child = _python(f"import {__name__} as drawing; drawing.serve()", given=pickle.dumps((draw, arguments)))
    if child.returncode:
        raise RuntimeError(child.stderr.decode(errors="replace"))
    return pickle.loads(child.stdout)


def _python(code: str, *arguments: str, given: bytes = b"") -> "subprocess.CompletedProcess[bytes]":
    return subprocess.run(
        [sys.executable, "-P", "-c", code, *arguments],
        input=given,
        capture_output=True,
        env={**os.environ, **_FEW_THREADS, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
    )


def serve() -> None:
    """The child's side of `_apart`."""
    if _cap_bytes() is not None:
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    draw, arguments = pickle.load(sys.stdin.buffer)
    pickle.dump(draw(*arguments), sys.stdout.buffer)


def expect_charts() -> None:
    """Has Vega bundled on another core meanwhile. That takes a second, in which vl-convert lets no thread run."""
    if _cap_bytes() is None:
        from slotwise.views.charts.panel import VEGA_LITE_VERSION

        if VEGA_LITE_VERSION not in _bundles:
            _bundles[VEGA_LITE_VERSION] = ThreadPoolExecutor(1).submit(_python, _BUNDLER, VEGA_LITE_VERSION)


@cache
def _vega(vega_lite_version: str) -> str:
    ahead = _bundles.get(vega_lite_version)
    if ahead and not ahead.result().returncode:
        bundle = ahead.result().stdout.decode()
    else:
        import vl_convert

        bundle = vl_convert.javascript_bundle(_ENTRY, vl_version=vega_lite_version)
    return f"{(_HERE / 'no_browser.js').read_text(encoding='utf-8')}\n(() => {{{bundle}}})(); null"


def _vega_for(spec: Mapping[str, Any]) -> str:
    major, minor, *_ = spec["$schema"].rpartition("/v")[2].split(".")
    return _vega(f"{major}.{minor}")


def _svgs(specs: Sequence[Mapping[str, Any]], vega: str = "") -> list[str]:
    return [drawn["svg"] for drawn in _drawings(specs, vega)]


def _vega_and_png(spec: Mapping[str, Any], scale: float) -> tuple[dict[str, Any], bytes]:
    import vl_convert

    [drawn] = _drawings([spec])
    return drawn["vega"], vl_convert.svg_to_png(drawn["svg"], scale)


def _drawings(specs: Sequence[Mapping[str, Any]], vega: str = "") -> Iterator[dict[str, Any]]:
    import dukpy

    interpreter = dukpy.JSInterpreter()
    interpreter.evaljs(vega or _vega_for(specs[0]))
    for spec in specs:
        interpreter.evaljs("startDrawing(dukpy.spec)", spec=spec)
        drawn = interpreter.evaljs("drawn")
        if "error" in drawn or "svg" not in drawn:
            raise RuntimeError(f"Vega could not draw a chart: {drawn.get('error')}")
        yield drawn


def _pdf(page: Mapping[str, Any], charts: Mapping[str, str], pictures: Mapping[str, str]) -> bytes:
    import typst
    import vl_convert

    with tempfile.TemporaryDirectory() as folder:
        for name, svg in charts.items():
            Path(folder, name).write_bytes(vl_convert.svg_to_pdf(svg))
        for name, svg in pictures.items():
            Path(folder, name).write_text(svg, encoding="utf-8")
        return typst.compile(shutil.copy(_HERE / "report.typ", folder), sys_inputs={"page": json.dumps(page)})

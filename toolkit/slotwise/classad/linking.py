"""Having numba link and optimise the compiled functions once, at the entry point that uses them.

Left to itself it does so for each function with all that it calls, and so goes over the engine many times.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numba
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

_DECLARED: list[Callable[..., Any]] = []
_REPORTS: list[Callable[[float], None]] = []
_FINISHED: "list[_Part]" = []
"""Each comes after those that it calls."""


class _Part(JITCodeLibrary):
    """One function's code. It only notes which other parts it needs."""

    def __init__(self, codegen: Any, name: str) -> None:
        super().__init__(codegen, name)
        self.parts: set[_Part] = set()
        self.enable_object_caching()

    def add_linking_library(self, library: Any) -> None:
        if isinstance(library, _Part):
            self.parts |= {library, *library.parts}
        else:
            super().add_linking_library(library)

    def finalize(self) -> None:
        _FINISHED.append(self)
        super().finalize()
        for report in _REPORTS:
            report(0.9 * min(len({part.name for part in _FINISHED}) / len(_DECLARED), 1))

    def _optimize_final_module(self) -> None:
        pass


class _Whole(_Part):
    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage.name == "linkonce_odr":  # Or its calls would go to the part's own, unoptimised code.
                function.linkage = "internal"
        JITCodeLibrary._optimize_final_module(self)

    def finalize(self) -> None:
        # Callers come first, since the linker drops a function that nothing has asked for yet.
        for part in filter(self.parts.__contains__, reversed(_FINISHED)):
            JITCodeLibrary.add_linking_library(self, part)
        super().finalize()


class _PartCompiler(Compiler):
    library_class = _Part

    def compile_extra(self, function: Any) -> Any:
        self.state.library = self.library_class(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


class _WholeCompiler(_PartCompiler):
    library_class = _Whole


def as_part(function: Callable[..., Any], **options: Any) -> Any:
    """For other compiled functions to call. Python cannot."""
    _DECLARED.append(function)
    return numba.njit(function, pipeline_class=_PartCompiler, no_cpython_wrapper=True, no_cfunc_wrapper=True, **options)


def as_whole(function: Callable[..., Any], **options: Any) -> Any:
    return numba.njit(function, pipeline_class=_WholeCompiler, no_cfunc_wrapper=True, **options)


@contextmanager
def reporting_to(report: Callable[[float], None]) -> Iterator[None]:
    """Tells roughly what share of the functions has been compiled, after each one."""
    _REPORTS.append(report)
    try:
        yield
    finally:
        _REPORTS.remove(report)

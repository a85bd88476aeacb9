"""Where the samples and notebooks are: in the installed package, or beside it in a checkout."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
_ROOT = _PACKAGE / "_bundled" if (_PACKAGE / "_bundled").exists() else _PACKAGE.parents[1]
DATA, NOTEBOOKS = _ROOT / "data", _ROOT / "notebooks"

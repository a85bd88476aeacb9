"""`slotwise lab`."""

from pathlib import Path
from typing import Annotated

import typer


def command(
    folder: Annotated[Path, typer.Argument(help="The folder to work in.")] = Path(),
    port: Annotated[int | None, typer.Option(help="Without it: the first free one from 8888.")] = None,
    browser: Annotated[bool, typer.Option(help="Whether to open a browser.")] = True,
) -> None:
    """Open the explorer in JupyterLab, or a folder that holds the workshop. Writes explorer.ipynb if absent."""
    from slotwise.cli.servers import serve_lab

    serve_lab(folder, port, browser)

"""`slotwise app`."""

from pathlib import Path
from typing import Annotated

import typer


def command(
    saved: Annotated[Path | None, typer.Argument(help="A saved study to start from.")] = None,
    site: Annotated[Path | None, typer.Option(help="A site's folder or archive to start from.")] = None,
    port: Annotated[int | None, typer.Option(help="Without it: the first free one from 8866.")] = None,
    browser: Annotated[bool, typer.Option(help="Whether to open a browser.")] = True,
) -> None:
    """Serve the explorer alone, without a notebook around it: on this machine only, and behind a token."""
    from slotwise.cli.servers import serve_app

    serve_app(saved, site, port, browser)

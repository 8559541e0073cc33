"""The `gpuevo` command."""

import atexit
import gc
import os
import sys
import threading
from typing import Annotated

import typer
from typer import Option

from gpuevo.app.cli.commands import evaluate, export, fit, itemsets, patterns, predict
from gpuevo.app.cli.console import INTERRUPTED, exit_at_once, one_line_errors
from gpuevo.version import __version__

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
app.command()(fit.tree)
app.command()(fit.rules)
app.command()(fit.scorecard)
app.command()(itemsets.itemsets)
app.command()(patterns.patterns)
app.command()(predict.predict)
app.command()(evaluate.evaluate)
app.command()(export.export)
app.command()(fit.demo)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"gpuevo {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Find models that a person can read, by evolution on the GPU or the CPU."""


def main() -> None:
    gc.set_threshold(100_000)  # importing and tracing make millions of objects, and little garbage
    atexit.register(gc.freeze)  # or Python would search them all for cycles as it exits
    # Arrow's allocator would reserve 1 GB at once, which counts against a limit set by `ulimit`.
    os.environ.setdefault("MIMALLOC_ARENA_RESERVE", "64M")
    with one_line_errors():
        sys.exit(app(sys.argv[1:] or ["--help"], prog_name="gpuevo", standalone_mode=False))


def main_as_process() -> None:
    """Run `main` in a process of its own. After Ctrl-C it does not wait for XLA, which may be compiling in a thread."""
    try:
        main()
    except SystemExit as ending:
        if ending.code == INTERRUPTED and threading.active_count() > 1:
            exit_at_once(INTERRUPTED)
        raise

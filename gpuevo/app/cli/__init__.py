"""The command line: its commands, their reports, and the console."""

from gpuevo.app.cli.program import main

__all__ = ["main"]

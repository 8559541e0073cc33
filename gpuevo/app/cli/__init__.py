"""The command line: its commands, their reports, and the console."""

from gpuevo.app.cli.program import main, main_as_process

__all__ = ["main", "main_as_process"]

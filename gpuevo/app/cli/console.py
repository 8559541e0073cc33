"""The console: results on standard output, everything else on standard error, and errors as one line."""

import contextlib
import errno
import json
import os
import sys
import warnings
from collections.abc import Iterator
from typing import Any, NoReturn

INTERRUPTED = 130  # the exit status after Ctrl-C


def print_status(message: str) -> None:
    """Write a message to standard error. Control characters from a file are escaped."""
    if sys.stderr is not None:  # or `print` would write into the result
        safe = "".join(c if c.isprintable() or c == "\n" else c.encode("unicode_escape").decode() for c in message)
        print(safe, file=sys.stderr, flush=True)


def print_result(text: str, figures: dict[str, Any], as_json: bool) -> None:
    """Write the result to standard output, for a person or for a program."""
    print(json.dumps(figures, indent=2, default=str) if as_json else text, flush=True)


def _abandon_unwritable_output() -> None:
    """Redirect a stream that cannot be flushed to the null device, or Python complains as it exits."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def exit_at_once(status: int) -> NoReturn:
    """End the process without waiting for its other threads."""
    _abandon_unwritable_output()
    os._exit(status)


def _fail(message: str) -> NoReturn:
    with contextlib.suppress(OSError):
        print_status("error: " + " ".join(message.split()))
    _abandon_unwritable_output()
    sys.exit(2)


@contextlib.contextmanager
def one_line_errors() -> Iterator[None]:
    """Turn bad input into one line and exit status 2, and each warning into one line."""
    warnings.showwarning = lambda message, *_, **__: print_status(f"warning: {message}")  # type: ignore[assignment]
    if closed := sys.stdout is None:  # a stream that refuses writes, so that a command with --output still works
        sys.stdout = os.fdopen(os.open(os.devnull, os.O_RDONLY), "w", closefd=False)
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        yield
    except BrokenPipeError:
        _abandon_unwritable_output()
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except MemoryError:
        _fail("there is not enough memory; give a sample of the rows, or a smaller --memory-budget")
    except OSError as error:
        if closed and error.errno == errno.EBADF:
            _fail("standard output is closed, so the result cannot be written; send it to a file or a pipe")
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except ValueError as error:
        _fail(str(error))
    except Exception as error:
        if not hasattr(error, "format_message"):  # a mistake in the options, as typer reports it
            raise
        _fail(error.format_message())

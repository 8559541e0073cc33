"""The progress bar."""

import contextlib
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def progress_bar(label: str, total: int | None, shown: bool) -> Iterator[Callable[[int, float], None]]:
    """Yield `advance(generations, progress)`, which moves a bar on standard error if it is `shown`."""
    if not shown:
        yield lambda generations, progress: None
        return

    from rich import console, progress

    columns = (
        progress.TextColumn(label, markup=False),
        progress.BarColumn(bar_width=24),
        progress.TextColumn("{task.completed:,} generations  {task.fields[note]}"),
        progress.TimeElapsedColumn(),
    )
    with progress.Progress(*columns, console=console.Console(stderr=True), redirect_stdout=False) as bar:
        task = bar.add_task(label, total=total, note="compiling")
        yield lambda generations, best: bar.update(task, advance=generations, note=f"best {best:.6g}")
        bar.update(task, total=bar.tasks[0].completed)

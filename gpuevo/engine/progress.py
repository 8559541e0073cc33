"""The progress bar."""

import contextlib
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def progress_bar(
    label: str, total: int | None, visible: bool, unit: str = ""
) -> Iterator[Callable[[int, float], None]]:
    """Yield `advance(generations, progress)`, which moves a bar on standard error if it is `visible`.

    Work that has no generations names the `unit` that it counts, and passes that count as its progress.
    """
    if not visible:
        yield lambda generations, progress: None
        return

    from rich import console, progress

    columns = (
        progress.TextColumn(label, markup=False),
        progress.BarColumn(bar_width=24),
        progress.TextColumn("{task.fields[note]}" if unit else "{task.completed:,} generations  {task.fields[note]}"),
        progress.TimeElapsedColumn(),
    )
    with progress.Progress(*columns, console=console.Console(stderr=True), redirect_stdout=False) as bar:
        task = bar.add_task(label, total=total, note="" if unit else "compiling")
        template = f"{{:,}} {unit}" if unit else "at {:.8g}"
        yield lambda generations, best: bar.update(task, advance=generations, note=template.format(best))
        bar.update(task, total=bar.tasks[0].completed)

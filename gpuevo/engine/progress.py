"""The progress bar."""

import contextlib
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def progress_bar(
    label: str, total: int | None, shown: bool, counting: str = ""
) -> Iterator[Callable[[int, float], None]]:
    """Yield `advance(generations, progress)`, which moves a bar on standard error if it is `shown`.

    Work that has no generations names what it is `counting`, and passes that count as its progress.
    """
    if not shown:
        yield lambda generations, progress: None
        return

    from rich import console, progress

    columns = (
        progress.TextColumn(label, markup=False),
        progress.BarColumn(bar_width=24),
        progress.TextColumn(
            "{task.fields[note]}" if counting else "{task.completed:,} generations  {task.fields[note]}"
        ),
        progress.TimeElapsedColumn(),
    )
    with progress.Progress(*columns, console=console.Console(stderr=True), redirect_stdout=False) as bar:
        task = bar.add_task(label, total=total, note="" if counting else "compiling")
        form = f"{{:,}} {counting}" if counting else "at {:.8g}"
        yield lambda generations, best: bar.update(task, advance=generations, note=form.format(best))
        bar.update(task, total=bar.tasks[0].completed)

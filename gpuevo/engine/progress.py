"""The progress bar."""

import contextlib
import threading
from collections.abc import Callable, Iterator

STOPPING = "stopping; Ctrl-C again aborts"


@contextlib.contextmanager
def progress_bar(
    label: str, total: int | None, visible: bool, interrupted: threading.Event, unit: str = ""
) -> Iterator[Callable[[int, float], None]]:
    """Yield `advance(generations, progress)`, which moves a bar on standard error if it is `visible`.

    Work that has no generations names the `unit` that it counts, and passes that count as its progress.
    Once it is `interrupted` the bar says so, since compiling may go on for many seconds.
    """
    if not visible:
        yield lambda generations, progress: None
        return

    from rich import console, progress, text

    class Note(progress.ProgressColumn):
        def render(self, task: progress.Task) -> text.Text:
            if interrupted.is_set() and not task.finished:
                return text.Text(STOPPING)
            return text.Text(("" if unit else f"{task.completed:,} generations  ") + task.fields["note"])

    columns = progress.TextColumn(label, markup=False), progress.BarColumn(24), Note(), progress.TimeElapsedColumn()
    with progress.Progress(*columns, console=console.Console(stderr=True), redirect_stdout=False) as bar:
        task = bar.add_task(label, total=total, note="" if unit else "compiling")
        template = f"{{:,}} {unit}" if unit else "best {:.8g}"
        yield lambda generations, best: bar.update(task, advance=generations, note=template.format(best))
        bar.update(task, total=bar.tasks[0].completed)

"""The options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

Population = Annotated[int, Option(help="The size of the population.")]
Generations = Annotated[int | None, Option(help="Run this many, with no default patience or time limit.")]
Patience = Annotated[int | None, Option(help="Stop after this many generations without progress.")]
TimeLimit = Annotated[float | None, Option(metavar="SECONDS", help="The most time to search, compiling aside.")]
MemoryBudget = Annotated[str | None, Option(metavar="SIZE", help="The most device memory to take, like 2GB.")]
Seed = Annotated[int, Option(min=0, max=2**32 - 1, metavar="N", help="The same seed gives the same answer.")]
Progress = Annotated[bool, Option(help="Show progress on standard error.")]
Json = Annotated[bool, Option("--json", help="Write the result as JSON.")]
Save = Annotated[Path | None, Option(metavar="MODEL", help="Save the result to this JSON file.")]
Checkpoint = Annotated[Path | None, Option(metavar="PATH", help="Keep the search in this file, and resume from it.")]
Weight = Annotated[str | None, Option(metavar="COLUMN", help="A column that says what each row counts for.")]
Devices = Annotated[str | None, Option(metavar="N", help="Shard the rows over so many devices, or over all.")]

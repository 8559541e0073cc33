"""The `gpuevo` command. Anything heavy is imported inside a command, so that `--help` is quick."""

import enum
import sys
import time
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import gpuevo
from gpuevo.app.console import plain_endings, set_up_jax, tell

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)

TableFile = Annotated[Path, Argument(metavar="FILE", help="A CSV file with a header, or a Parquet file.")]
Target = Annotated[str, Option(metavar="COLUMN", help="The column to predict.")]
TestSize = Annotated[float, Option(help="The share of rows held out to judge the model; 0 for none.")]
Alpha = Annotated[float | None, Option(help="What size costs, in accuracy. Cross-validated by default.")]
ClassWeight = Annotated[str | None, Option(help="'balanced', or pairs like 'yes=5,no=1'.")]
Categorical = Annotated[list[str] | None, Option(metavar="COLUMNS", help="Columns of numbers that have no order.")]
Drop = Annotated[list[str] | None, Option(metavar="COLUMNS", help="Columns to leave out.")]
Population = Annotated[int, Option(help="The size of the population.")]
Generations = Annotated[int | None, Option(help="Run this many, with no default patience or time limit.")]
Patience = Annotated[int | None, Option(help="Stop after this many generations without progress.")]
TimeLimit = Annotated[float | None, Option(metavar="SECONDS", help="The most time to search, compiling aside.")]
MemoryBudget = Annotated[str | None, Option(metavar="SIZE", help="The most device memory to take, like 2GB.")]
Seed = Annotated[int, Option(min=0, max=2**32 - 1, metavar="N", help="The same seed gives the same answer.")]
Progress = Annotated[bool, Option(help="Show progress on standard error.")]
Json = Annotated[bool, Option("--json", help="Write the result as JSON.")]


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"gpuevo {gpuevo.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Find models that a person can read, by evolution on the GPU or the CPU."""


@app.command()
def tree(
    file: TableFile,
    target: Target,
    max_depth: Annotated[int, Option(help="The most tests on a path.")] = 6,
    min_samples_leaf: Annotated[int, Option(help="The fewest training rows in a leaf.")] = 1,
    alpha: Alpha = None,
    test_size: TestSize = 0.3,
    class_weight: ClassWeight = None,
    categorical: Categorical = None,
    drop: Drop = None,
    population: Population = 64,
    generations: Generations = None,
    patience: Patience = None,
    time_limit: TimeLimit = None,
    memory_budget: MemoryBudget = None,
    seed: Seed = 0,
    progress: Progress = True,
    as_json: Json = False,
) -> None:
    """Evolve a decision tree that predicts one column of a table."""
    _classify("TreeClassifier", **locals())


@app.command()
def rules(
    file: TableFile,
    target: Target,
    max_conditions: Annotated[int | None, Option(help="The most conditions in the whole list.")] = None,
    min_support: Annotated[float, Option(help="The fewest rows that a rule may decide; below 1, a share.")] = 1,
    max_rules: Annotated[int, Option(help="The most rules.")] = 64,
    alpha: Alpha = None,
    test_size: TestSize = 0.3,
    class_weight: ClassWeight = None,
    categorical: Categorical = None,
    drop: Drop = None,
    population: Population = 8,
    generations: Generations = None,
    patience: Patience = None,
    time_limit: TimeLimit = None,
    memory_budget: MemoryBudget = None,
    seed: Seed = 0,
    progress: Progress = True,
    as_json: Json = False,
) -> None:
    """Evolve an ordered list of rules that predicts one column of a table."""
    _classify("RuleClassifier", **locals())


def _classify(
    kind: str, file: Path, target: str, drop: list[str] | None, test_size: float, seed: int, as_json: bool, **flags: Any
) -> None:
    """Run a classifying command. Its remaining `flags` are named after the estimator's arguments."""
    frame = gpuevo.read_table(file)
    set_up_jax()
    from gpuevo.app.classifying import classify

    classify(getattr(gpuevo, kind)(random_state=seed, **flags), frame, target, drop or [], test_size, as_json)


class Method(enum.StrEnum):
    auto = "auto"
    exact = "exact"
    evolve = "evolve"


class Format(enum.StrEnum):
    table = "table"
    csv = "csv"
    json = "json"
    spmf = "spmf"


@app.command()
def itemsets(
    file: Annotated[Path, Argument(metavar="FILE", help="An SPMF utility file, or order lines in CSV or Parquet.")],
    min_utility: Annotated[float | None, Option(help="The least that an itemset must be worth.")] = None,
    min_share: Annotated[float | None, Option(help="The same, as a share of the total utility.")] = None,
    top_k: Annotated[int | None, Option(help="Find this many of the best instead.")] = None,
    method: Annotated[Method, Option(help="auto tries exact for half of the time limit, then evolves.")] = Method.auto,
    order: Annotated[str | None, Option(metavar="COLUMN", help="Order lines: the order that a line is in.")] = None,
    item: Annotated[str | None, Option(metavar="COLUMN", help="Order lines: the item.")] = None,
    quantity: Annotated[str | None, Option(metavar="COLUMN", help="Order lines: how many; 1 by default.")] = None,
    price: Annotated[str | None, Option(metavar="COLUMN", help="Order lines: unit price; 1 by default.")] = None,
    min_length: Annotated[int, Option(help="The fewest items in an itemset.")] = 1,
    max_length: Annotated[int | None, Option(help="The most items in an itemset.")] = None,
    min_support: Annotated[int, Option(help="The fewest transactions that must hold it.")] = 1,
    closed: Annotated[bool, Option("--closed", help="Only itemsets with no superset of equal support.")] = False,
    max_itemsets: Annotated[int, Option(help="If more qualify, keep only this many of the best.")] = 3_000_000,
    form: Annotated[Format, Option("--format", help="How to write the result.")] = Format.table,
    show: Annotated[int, Option(min=0, help="The rows of the table. Other formats give every itemset.")] = 20,
    generations: Generations = None,
    patience: Patience = None,
    time_limit: TimeLimit = None,
    memory_budget: MemoryBudget = None,
    seed: Seed = 0,
    progress: Progress = True,
    as_json: Json = False,
) -> None:
    """Find the sets of items that earn the most together."""
    flags = dict(locals())
    if [min_utility, min_share, top_k].count(None) != 2:
        raise ValueError("give exactly one of --min-utility, --min-share and --top-k")
    set_up_jax()
    from gpuevo.app.itemset_output import write_itemsets

    began = time.perf_counter()
    baskets = gpuevo.read_transactions(
        file, **{name: flags.pop(name) for name in ("order", "item", "quantity", "price")}
    )
    read = time.perf_counter()
    found = gpuevo.mine_itemsets(
        baskets, **{name: flags[name] for name in flags.keys() - {"file", "form", "show", "as_json"}}
    )
    tell(f"{baskets}; read in {read - began:.1f} s, mined in {time.perf_counter() - read:.1f} s")
    if as_json or form != Format.table:
        tell(found.summary())
    write_itemsets(found, Format.json if as_json else form, show, sys.stdout)


@app.command()
def demo(seed: Seed = 0, as_json: Json = False) -> None:
    """Evolve a tree on the breast cancer table that scikit-learn ships."""
    set_up_jax()
    from sklearn.datasets import load_breast_cancer

    from gpuevo.app.classifying import classify

    tell("Breast Cancer Wisconsin (Diagnostic), by Wolberg, Street and Mangasarian: 569 tumours, 30 measurements")
    table = load_breast_cancer(as_frame=True)
    frame = table.data.assign(diagnosis=table.target_names[table.target])
    classify(
        gpuevo.TreeClassifier(max_depth=3, alpha=0.005, random_state=seed, progress=True),
        frame,
        "diagnosis",
        [],
        0.3,
        as_json,
    )


def main() -> None:
    with plain_endings():
        sys.exit(app(sys.argv[1:] or ["--help"], prog_name="gpuevo", standalone_mode=False))

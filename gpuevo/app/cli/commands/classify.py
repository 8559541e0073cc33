"""`gpuevo tree`, `gpuevo rules` and `gpuevo demo`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from gpuevo.app.cli.console import print_status
from gpuevo.app.cli.jax_setup import set_up_jax
from gpuevo.app.cli.options import (
    Checkpoint,
    Devices,
    Generations,
    Json,
    MemoryBudget,
    Patience,
    Population,
    Progress,
    Save,
    Seed,
    TimeLimit,
)
from gpuevo.app.cli.reading_options import DayFirst, Decimal, Encoding, Header, Separator, Sheet, pop_reading_options

if TYPE_CHECKING:
    from gpuevo.app.cli.column_checks import ClassificationTask

TableFile = Annotated[Path, Argument(metavar="FILE", help="A CSV, Excel, Parquet or ARFF file; - for standard input.")]
Target = Annotated[
    str | None, Option(metavar="COLUMN", help="The column to predict: its name, its position from 0, or last.")
]
Labels = Annotated[Path | None, Option(metavar="FILE", help="A file with a label for each row, in place of --target.")]
TestSize = Annotated[float, Option(help="The share of rows held out to test the model; 0 for none.")]
Alpha = Annotated[float | None, Option(help="What size costs, in accuracy. Cross-validated by default.")]
ClassWeight = Annotated[str | None, Option(help="'balanced', or pairs like 'yes=5,no=1'.")]
Categorical = Annotated[list[str] | None, Option(metavar="COLUMNS", help="Columns of numbers that have no order.")]
Numeric = Annotated[list[str] | None, Option(metavar="COLUMNS", help="Columns of quantities written like 007 or 5K.")]
Drop = Annotated[list[str] | None, Option(metavar="COLUMNS", help="Columns to leave out.")]
Keep = Annotated[list[str] | None, Option(metavar="COLUMNS", help="Columns to use though they look like identifiers.")]


def tree(
    file: TableFile,
    target: Target = None,
    labels: Labels = None,
    max_depth: Annotated[int, Option(help="The most tests on a path.")] = 6,
    min_samples_leaf: Annotated[int, Option(help="The fewest training rows in a leaf.")] = 1,
    alpha: Alpha = None,
    test_size: TestSize = 0.3,
    class_weight: ClassWeight = None,
    categorical: Categorical = None,
    numeric: Numeric = None,
    drop: Drop = None,
    keep: Keep = None,
    save: Save = None,
    encoding: Encoding = None,
    separator: Separator = None,
    decimal: Decimal = None,
    header: Header = None,
    day_first: DayFirst = None,
    sheet: Sheet = None,
    population: Population = 64,
    generations: Generations = None,
    patience: Patience = None,
    time_limit: TimeLimit = None,
    memory_budget: MemoryBudget = None,
    devices: Devices = None,
    checkpoint: Checkpoint = None,
    seed: Seed = 0,
    progress: Progress = True,
    as_json: Json = False,
) -> None:
    """Evolve a decision tree that predicts one column of a table."""
    _classify("tree", **locals())


def rules(
    file: TableFile,
    target: Target = None,
    labels: Labels = None,
    max_conditions: Annotated[int | None, Option(help="The most conditions in the whole list.")] = None,
    min_support: Annotated[float, Option(help="The fewest rows that a rule may decide; below 1, a share.")] = 1,
    max_rules: Annotated[int, Option(help="The most rules.")] = 64,
    alpha: Alpha = None,
    test_size: TestSize = 0.3,
    class_weight: ClassWeight = None,
    categorical: Categorical = None,
    numeric: Numeric = None,
    drop: Drop = None,
    keep: Keep = None,
    save: Save = None,
    encoding: Encoding = None,
    separator: Separator = None,
    decimal: Decimal = None,
    header: Header = None,
    day_first: DayFirst = None,
    sheet: Sheet = None,
    population: Population = 8,
    generations: Generations = None,
    patience: Patience = None,
    time_limit: TimeLimit = None,
    memory_budget: MemoryBudget = None,
    devices: Devices = None,
    checkpoint: Checkpoint = None,
    seed: Seed = 0,
    progress: Progress = True,
    as_json: Json = False,
) -> None:
    """Evolve an ordered list of rules that predicts one column of a table."""
    _classify("rules", **locals())


def _classify(kind: str, test_size: float, seed: int, save: Path | None, as_json: bool, **flags: Any) -> None:
    """Run a classifying command. The `flags` that `_read_task` leaves are named after the estimator's arguments."""
    from gpuevo.app.cli.output import check_outputs

    check_outputs({"--save": save, "--checkpoint": flags["checkpoint"]}, flags["file"], flags["labels"])
    task = _read_task(flags)
    set_up_jax()
    from gpuevo.app.cli.reports.classifiers import classify
    from gpuevo.app.estimators.rules import RuleClassifier
    from gpuevo.app.estimators.tree import TreeClassifier

    estimator_class = {"tree": TreeClassifier, "rules": RuleClassifier}[kind]
    classify(estimator_class(random_state=seed, **flags), task, test_size, as_json, save)


def _read_task(flags: dict[str, Any]) -> "ClassificationTask":
    """Remove from `flags` those that say what to read and which columns to use, and return what they describe."""
    file, target, labels = (flags.pop(name) for name in ("file", "target", "labels"))
    if (target is None) == (labels is None):
        raise ValueError("give either --target, the column to predict, or --labels, a file with a label for each row")
    if str(file) == str(labels) == "-":
        raise ValueError("only one of the table and its labels can come from standard input")
    from gpuevo.app.cli.column_checks import build_task
    from gpuevo.io.options import Options, ReadContext
    from gpuevo.io.table import load_table

    drop, categorical, keep = (flags.pop(name) or [] for name in ("drop", "categorical", "keep"))
    reading = ReadContext(Options(**pop_reading_options(flags)), expected=[] if target is None else [target])
    reading.categorical, reading.numeric = categorical, flags.pop("numeric") or []
    frame = load_table(file, reading, labels)
    reading.warn()
    return build_task(frame, frame.columns[-1] if target is None else target, drop, categorical, keep)


def demo(seed: Seed = 0, as_json: Json = False) -> None:
    """Evolve a tree on the breast cancer table that scikit-learn ships."""
    set_up_jax()
    from sklearn.datasets import load_breast_cancer

    from gpuevo.app.cli.column_checks import build_task
    from gpuevo.app.cli.reports.classifiers import classify
    from gpuevo.app.estimators.tree import TreeClassifier

    print_status(
        "Breast Cancer Wisconsin (Diagnostic), by Wolberg, Street and Mangasarian: 569 tumours, 30 measurements"
    )
    table = load_breast_cancer(as_frame=True)
    frame = table.data.assign(diagnosis=table.target_names[table.target])
    estimator = TreeClassifier(max_depth=3, alpha=0.005, random_state=seed, progress=True)
    classify(estimator, build_task(frame, "diagnosis", [], [], []), 0.3, as_json)

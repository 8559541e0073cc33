"""`gpuevo tree`, `gpuevo rules` and `gpuevo demo`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import gpuevo
from gpuevo.app.commands.options import Generations, Json, MemoryBudget, Patience, Population, Progress, Seed, TimeLimit
from gpuevo.app.console import set_up_jax, tell

TableFile = Annotated[Path, Argument(metavar="FILE", help="A CSV file with a header, or a Parquet file.")]
Target = Annotated[str, Option(metavar="COLUMN", help="The column to predict.")]
TestSize = Annotated[float, Option(help="The share of rows held out to judge the model; 0 for none.")]
Alpha = Annotated[float | None, Option(help="What size costs, in accuracy. Cross-validated by default.")]
ClassWeight = Annotated[str | None, Option(help="'balanced', or pairs like 'yes=5,no=1'.")]
Categorical = Annotated[list[str] | None, Option(metavar="COLUMNS", help="Columns of numbers that have no order.")]
Drop = Annotated[list[str] | None, Option(metavar="COLUMNS", help="Columns to leave out.")]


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

"""`gpuevo export`."""

import enum
from typing import Annotated

from typer import Option

from gpuevo.app.cli.commands.predict import ModelFile, Output


class Format(enum.StrEnum):
    """A language to export to. A model that supports it has the method `to_<language>`."""

    sql = "sql"
    python = "python"
    graphviz = "graphviz"


class Returns(enum.StrEnum):
    """What exported SQL gives for each row."""

    prediction = "prediction"
    probability = "probability"
    explanation = "explanation"


def export(
    model: ModelFile,
    form: Annotated[Format, Option("--format", help="The language. Graphviz is for trees.")] = Format.sql,
    output: Output = None,
    dialect: Annotated[
        str | None, Option(metavar="NAME", help="For SQL, the database: postgres, duckdb, sqlite, bigquery, tsql, ...")
    ] = None,
    returns: Annotated[Returns, Option(help="For SQL, what to give for each row.")] = Returns.prediction,
    table: Annotated[str | None, Option(metavar="NAME", help="For patterns in SQL, the table, if not panel.")] = None,
    series: Annotated[
        str | None, Option(metavar="COLUMN", help="Its column of series, if not series; '' if it has only one.")
    ] = None,
    date: Annotated[str | None, Option(metavar="COLUMN", help="Its column of dates, if not date.")] = None,
) -> None:
    """Write a saved tree, rule list, scorecard or patterns as code that runs without gpuevo."""
    from gpuevo.app.cli.output import check_outputs, write_output
    from gpuevo.app.saving.files import load_bare
    from gpuevo.app.saving.kinds import kind_of

    check_outputs({"--output": output}, model)
    loaded = load_bare(model)
    exporters = {each: method for each in Format if (method := getattr(loaded, f"to_{each}", None))}
    if form not in exporters:
        advice = (
            f"give --format {' or '.join(exporters)}"
            if exporters
            else "only trees, rules and scorecards, and patterns in time series, can be exported"
        )
        raise ValueError(f"{model} holds a model of the kind {kind_of(loaded)}, which has no {form} form; {advice}")
    if form != Format.sql and (dialect is not None or returns != Returns.prediction):
        raise ValueError("--dialect and --returns are for --format sql")
    options: dict[str, str | None] = {"dialect": dialect} if form == Format.sql else {}
    if returns != Returns.prediction:
        if kind_of(loaded) == "patterns":
            raise ValueError("--returns is for models of tables; a pattern matches or does not")
        options["returns"] = returns.value
    given = {"table": table, "series": series, "date": date}
    if names := {name: text for name, text in given.items() if text is not None}:
        if form != Format.sql or kind_of(loaded) != "patterns":
            raise ValueError("--table, --series and --date are for patterns in SQL")
        options |= names | ({"series": None} if series == "" else {})
    write_output([exporters[form](**options).rstrip("\n") + "\n"], output)

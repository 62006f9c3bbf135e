"""`rulewise predict`."""

from typing import Annotated, Any

from typer import Option

from rulewise.cli import common
from rulewise.cli.options import DataFile, Engine, EngineSettings, Json, Keep, ModelFile, Output, Quiet, reads_data


@reads_data
def predict(
    model: ModelFile,
    data: DataFile,
    reading: dict[str, Any],
    output: Output = None,
    proba: Annotated[bool, Option("--proba", help="Add a column probability_CLASS for each class.")] = False,
    keep: Keep = None,
    engine: Engine = None,
    engine_settings: EngineSettings = None,
    as_json: Json = False,
    quiet: Quiet = False,
) -> None:
    """Predict each row's class, as CSV with a column "prediction".

    An output file may also end in .tsv, .json, .jsonl or .parquet, and in .gz.
    """
    common.check_table_output(output, model, data)
    classifier = common.load_model(model, quiet)
    rows = common.open_rows(data, reading, engine, engine_settings, like=classifier, keep=keep)
    methods = ["predict", "predict_proba"] if proba else ["predict"]
    common.put_table(common.answers(classifier, rows, methods, keep), output, as_json)

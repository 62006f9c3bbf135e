"""The study's report: one HTML page, without scripts, that asks for nothing else."""

from importlib.resources import files
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from rulewise.study.figures import inline
from rulewise.study.measures import MEASURES
from rulewise.study.store import to_json
from rulewise.study.tables import Cell, Sheet

if TYPE_CHECKING:
    from rulewise.study.results import Results

MOST_CONFUSION_CELLS = 40_000  # on the page; results.csv has them all
MOST_NOTES = 200


def page(results: "Results", figures: dict[str, Any]) -> str:
    source = files("rulewise.study").joinpath("report.html.jinja").read_text(encoding="utf-8")
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    table, provenance = results.table, results.provenance
    counts = {"data set": table["dataset"].nunique(), "algorithm": table["algorithm"].nunique(), "run": len(table)}
    return environment.from_string(source).render(
        sheets=results.sheets,
        measure=MEASURES[results.sheets.first].noun,
        counts=[(f"{n:,}", noun + "s" * (n != 1)) for noun, n in counts.items()],
        n_failed=len(results.failed),
        failures=_notes(results, "error", "Failed runs"),
        warnings=_notes(results, "warnings", "Warnings"),
        figures={name: Markup(inline(figure)) for name, figure in figures.items()},
        confusions=_confusions(results),
        provenance=provenance,
        parameters={label: to_json(values, ensure_ascii=False) for label, values in provenance["parameters"].items()},
    )


def _notes(results: "Results", column: str, title: str) -> Sheet:
    """How many runs gave each message of the column."""
    table = results.table[results.table[column].notna() & (results.table[column] != "")]
    counts = table.groupby(["dataset", "algorithm", column], sort=False).size()
    rows = [[*map(Cell, key), Cell(f"{n:,}")] for key, n in counts.head(MOST_NOTES).items()]
    note = f"These are the first {MOST_NOTES}; results.csv has all." if len(counts) > MOST_NOTES else ""
    return Sheet(title, note, ["Data set", "Algorithm", "Message", "Runs"], rows, n_names=3)


def _confusions(results: "Results") -> dict[str, list[Sheet]]:
    """Each data set's confusion matrices, or none for the data sets that would make the page too large."""
    finished = results.table[results.table["status"] == "ok"]
    matrices = {
        dataset: {label: results.confusion(dataset, label) for label in labels.unique()}
        for dataset, labels in finished.groupby("dataset", sort=False)["algorithm"]
    }
    sizes = {dataset: sum(matrix.size for matrix in group.values()) for dataset, group in matrices.items()}
    sheets: dict[str, list[Sheet]] = {dataset: [] for dataset in matrices}
    room = MOST_CONFUSION_CELLS
    for dataset in sorted(sizes, key=sizes.__getitem__):
        room -= sizes[dataset]
        for label, matrix in matrices[dataset].items() if room >= 0 else ():
            rows = [
                [Cell(true), *(Cell(f"{n:,.10g}", true == predicted) for predicted, n in row.items())]
                for true, row in matrix.iterrows()
            ]
            sheets[dataset].append(Sheet(label, "", ["", *matrix.columns], rows))
    return sheets

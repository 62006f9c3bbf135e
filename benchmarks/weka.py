"""Weka's J48, JRip and PART, timed inside a warm JVM. It needs a JDK, and Debian's `weka` or a jar in WEKA_JAR."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.common import data_sets

CLASSES = {"J48": "trees.J48", "JRip": "rules.JRip", "PART": "rules.PART"}


def weka_times(folder, classifier):
    """The seconds that "J48", "JRip" or "PART" takes to fit all rows of each data set of a folder, by name."""
    return fit_times(data_sets(folder), classifier)


def fit_times(sets, classifier):
    """The same for any (name, X, y). Each time is the best of up to five fits, reading the file apart."""
    jar = Path(os.environ.get("WEKA_JAR", "/usr/share/java/weka.jar"))
    if not jar.is_file() or not shutil.which("java"):
        raise ModuleNotFoundError(f"Weka needs Java and {jar}")
    with tempfile.TemporaryDirectory() as folder:
        paths = {name: _write_arff(X, y, Path(folder, f"{i}.arff")) for i, (name, X, y) in enumerate(sets)}
        driver = Path(__file__).with_name("WekaTimer.java")
        command = ["java", "-cp", jar, driver, f"weka.classifiers.{CLASSES[classifier]}", *paths.values()]
        printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return dict(zip(paths, map(float, printed.split()), strict=True))


def _write_arff(X, y, path):
    """Columns and nominal values go by number, so that nothing needs quoting."""
    header, columns = ["@relation data"], {}
    for j, cells in enumerate([*(cells for _, cells in X.items()), pd.Series(y).astype(str)]):
        if cells.dtype.kind in "iuf":
            kind, columns[j] = "numeric", cells.to_numpy()
        else:
            codes, values = pd.factorize(cells, sort=True)
            kind = "{" + ",".join(map(str, range(len(values)))) + "}"
            columns[j] = pd.arrays.IntegerArray(codes, codes < 0)
        header.append(f"@attribute a{j} {kind}")
    rows = pd.DataFrame(columns).to_csv(header=False, index=False, na_rep="?")
    path.write_text("\n".join([*header, "@data", rows]), encoding="utf-8")
    return path

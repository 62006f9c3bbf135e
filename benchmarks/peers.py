"""How the benchmarks call PyFIM."""

import pandas as pd


def transactions(X, y):
    """A nominal frame as PyFIM takes it: rows of item numbers, which side each may be on, and each one's meaning."""
    meanings, columns = [], []
    for name, cells in [*X.items(), (None, y)]:
        codes, values = pd.factorize(cells)
        columns.append([len(meanings) + code if code >= 0 else None for code in codes.tolist()])
        first_class = len(meanings)
        meanings += [value if name is None else f"{name} = {value}" for value in values]
    rows = [[item for item in row if item is not None] for row in zip(*columns, strict=True)]
    return rows, {None: "a"} | dict.fromkeys(range(first_class, len(meanings)), "c"), meanings


def pyfim_mine(rows, appear, max_length, algorithm="fpgrowth"):
    """The class association rules at support 1% and confidence 50%, in PyFIM's own form."""
    import fim

    options = {"target": "r", "supp": 1, "conf": 50, "zmin": 2, "zmax": max_length + 1, "mode": "o", "report": "a"}
    return getattr(fim, algorithm)(rows, appear=appear, **options)


def pyfim_rules(rows, appear, meanings, max_length):
    """The same rules as (class, conditions, correct rows)."""
    found = pyfim_mine(rows, appear, max_length)
    return [(meanings[head], [meanings[item] for item in body], hits) for head, body, hits in found]

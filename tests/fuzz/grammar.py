"""Fuzz grammars: `python tests/fuzz/grammar.py [SECONDS] [SEED]`.

Any YAML must print as BNF and fit, or give a RulewiseError of one line.
"""

import json
import random
import sys
import time
import warnings

import numpy as np
import pandas as pd

import rulewise as rw

COLUMNS = ["n", "t", "d", "b", "empty"]
ODD = [
    None,
    True,
    -1,
    0,
    1,
    2,
    40,
    0.5,
    1e308,
    2**62,
    2**70,
    "",
    "u",
    "p",
    "2020-01-05",
    "\n",
    "nan",
    "<=",
    "!=",
    {},
    [],
]
TEXTS = ["n > 3", "t = u", "t != v AND 1 < n <= 9", "n IS low", "always", "empty is missing", "b = True", "n >"]
PIECES = [*"[]{}:,-?&*!|>#'\"%\n\t \x00", "<<: ", "!!set ", "!!binary ", "!!int ", "2020-13-45", ".inf", "---\n"]


def document(rng):
    def value(usual):
        return rng.choice(ODD) if rng.random() < 0.05 else usual

    def several(choices):
        return value([value(item) for item in rng.sample(choices, rng.randint(0, 2))])

    def some(**entries):
        return value({key: item for key, item in entries.items() if rng.random() < 0.3})

    def side():
        lists = {key: several(COLUMNS) for key in ("columns", "exclude", "required")}
        return some(**lists, fixed=several(TEXTS), min_length=value(rng.randint(1, 3)), max_length=value(2))

    limits = {key: value(rng.choice([0, 2, {"p": 1}])) for key in ("min_rules_per_class", "max_rules_per_class")}
    rules = several([f"IF {text} THEN p" for text in TEXTS])
    return some(
        antecedent=side(),
        consequent=side(),
        apart=[several(COLUMNS), several(COLUMNS)],
        values=some(n=several([1, 5.5]), t=several(["u", "v"]), d=several(["2020-01-05", "2020-02-01"])),
        bounds=some(n=[value(2), value(9)], d=[value("2020-01-05"), None]),
        forms={rng.choice(COLUMNS): value(rng.choice(["interval", "<=", ">", "=", "!=", "either"]))},
        not_equal=value(True),
        classifier=some(**limits, max_rules=value(2), rules=rules, first_class=value("q"), default_class=value("p")),
    )


def check(text, table, rng):
    try:
        grammar = rw.Grammar.parse(text)
        grammar.to_bnf()
        options = {"max_generations": 2, "population_size": 6, "rare": rng.random() < 0.2}
        options |= {"multi_objective": rng.random() < 0.2, "grammar": grammar}
        fitted = rw.G3PLSC(**options).fit(table) if "consequent" in grammar else rw.G3PACBD(**options).fit(table, "y")
        assert str(fitted) and grammar.to_bnf(fitted.schema_)
    except rw.RulewiseError as error:
        assert "\n" not in str(error), error
        return False
    return True


def main(seconds=60, seed=0):
    warnings.simplefilter("ignore")
    rng, n, deadline, outcomes = random.Random(seed), np.arange(40), time.process_time() + seconds, []
    columns = {"n": n % 13, "t": list("uvwu") * 10, "d": pd.date_range("2020-01-01", periods=40), "b": n % 3 == 0}
    table = pd.DataFrame(columns).assign(empty=np.nan, y=np.where(n % 13 > 5, "p", "q"))
    while time.process_time() < deadline:
        text = json.dumps(document(rng))
        while rng.random() < 0.25:
            at = rng.randrange(len(text) + 1)
            text = text[:at] + rng.choice(PIECES) + text[at + rng.randint(0, 3) :]
        try:
            outcomes.append(check(text, table, rng))
        except BaseException:
            print(repr(text))
            raise
    print(f"{len(outcomes):,} grammars, of which {sum(outcomes):,} fitted")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

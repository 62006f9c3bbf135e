"""Fuzz the rule parser: `python tests/fuzz/rule_text.py [SECONDS] [SEED]`.

A printed rule must read back as itself, unless another rule prints the same. Damaged text must give rules that print
and read back, or a RulewiseError of one line.
"""

import math
import random
import sys
import time

from rulewise.data.conditions import Condition, quoted
from rulewise.data.schema import Feature, Schema
from rulewise.errors import RulewiseError
from rulewise.rules.text import parse_rule, parse_rules

PIECES = [
    *'abc 015.-"\\,{}()<>=!#é\n\t\u2028\x00',
    *[" AND ", " THEN ", " OR ", " and ", "IF ", "NOT (", " in {", " is missing", " IS ", " <= ", " = ", "ELSE "],
    *["always", "nan", "inf", "1e999", "True", "2020-01-31", "0001-01-01 00:00+09:00", " (3 rows, 67%)", " +1"],
]


def word(rng):
    return "".join(rng.choices(PIECES, k=rng.randint(0, 4)))


def random_schema(rng):
    def values():
        words = tuple(dict.fromkeys(word(rng) for _ in range(4)))
        return rng.choice([words, words, (False, True), (1, 2.5, -7)])

    names = dict.fromkeys(word(rng) for _ in range(4))
    kinds = rng.choices(["nominal", "number", "date"], k=len(names))
    features = (Feature(n, k, values() if k == "nominal" else ()) for n, k in zip(names, kinds, strict=True))
    return Schema(tuple(features), Feature("class", "nominal", values()))


def random_condition(rng, schema):
    column, negated = rng.randrange(len(schema.features)), rng.random() < 0.3
    feature = schema.features[column]
    if feature.kind == "nominal":
        codes = rng.sample(range(len(feature.values)), rng.randint(0, len(feature.values)))
        return Condition(column, tuple(codes), negated=negated)
    bounds = [-1e-7, 0.0, 2.5, 1e22, 0.1 + 0.2] if feature.kind == "number" else [0.0, -86400.0, 1.6e9, 1.6e9 + 0.25]
    low, high = sorted(rng.sample([-math.inf, math.inf, *bounds], 2))
    closed = low > -math.inf and rng.random() < 0.5, high == math.inf or rng.random() < 0.5
    return Condition(column, (), low, high, *closed, negated)


def printed(conditions, label, schema):
    antecedent = " AND ".join(condition.describe(schema) for condition in conditions) or "always"
    return f"IF {antecedent} THEN {quoted(schema.classes[label])} (12 rows, 75%)"


def assert_reads_back(conditions, label, schema):
    text = printed(conditions, label, schema)
    try:
        found = parse_rule(text, schema)
    except RulewiseError as error:
        assert "several ways" in str(error), (text, schema, error)
    else:
        assert found == (conditions, label), (text, schema, found)


def one_case(seed):
    rng = random.Random(seed)
    schema = random_schema(rng)
    conditions = list(dict.fromkeys(random_condition(rng, schema) for _ in range(rng.randint(0, 3))))
    label = rng.randrange(len(schema.classes))
    assert_reads_back(conditions, label, schema)
    text = printed(conditions, label, schema)
    for _ in range(4):
        at = rng.randrange(len(text) + 1)
        text = text[:at] + rng.choice(["", *PIECES]) + text[at + rng.randint(0, 3) :]
        try:
            parsed = parse_rules(text, schema)
        except RulewiseError as error:
            assert "\n" not in str(error), (text, error)
        else:
            for antecedent, label in zip(parsed.antecedents, parsed.labels, strict=True):
                assert_reads_back(antecedent, label, schema)


if __name__ == "__main__":
    seconds, first = (int(argument) for argument in [*sys.argv[1:], *["30", "0"][len(sys.argv) - 1 :]])
    seed, end = first, time.monotonic() + seconds
    while time.monotonic() < end:
        try:
            one_case(seed)
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise
        seed += 1
    print(f"{seed - first:,} cases passed")

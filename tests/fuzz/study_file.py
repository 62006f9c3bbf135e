"""Mutated study files must give a plan or a RulewiseError: python tests/fuzz/study_file.py [CPU SECONDS] [SEED]"""

import random
import sys
import tempfile
import time
import warnings
from contextlib import suppress
from pathlib import Path

from rulewise import RulewiseError
from rulewise.study import check_study

SAMPLES = [
    b"name: x\ndatasets:\n  - a/*.csv\n  - {train: '{name}{fold}', test: '{name}{fold}t', target: y}\n"
    b"validation: {folds: 3, split: stratified}\nseeds: [1]\ncontrol: MAC\nmeasures: [auc]\noutput: o\nalgorithms:\n"
    b"  - MAC\n  - {name: CBA, label: c, grid: {max_length: [1, 2]}, parameters: {costs: {a: 2}}}\n"
    b"  - {name: BaggingClassifier, parameters: {estimator: {name: SVC, parameters: {C: 2}}}}\n",
    b".d: &d {train: a, test: b}\n.c: &c\n  configuration: {minSup: 1e-2, delta: 4}\nexecutions:\n"
    b"  - name_algorithm: CMAR\n    <<: *d\n    <<: *c\n    report: r\n    report_type: [KlassReport]\n",
]
VALUES = (
    b"null 1 -1 1.5 .nan .inf true [] {} [[1]] {1:2} {a:} '' *d &e ~ 0x 0o9 1_ = << 2024-13-01 \"\\0\" ~x/y".split()
)
MARKS = [
    *b"[ ] { } , : ? - ! !!set !!int !!float !!bool !!binary %YAML --- # | > ' \" \xff \0".split(b" "),
    b"\n",
    b"\t",
]


def mutated(rng):
    words = rng.choice(SAMPLES).split(b" ")
    for _ in range(rng.randint(1, 2)):
        i = rng.randrange(len(words))
        core = words[i].strip(b"[]{},:\n")
        words[i] = rng.choice(
            [words[i].replace(core, rng.choice(VALUES), 1)] * 4
            + [rng.choice(MARKS) + b" " + words[i], rng.choice(words)]
        )
    return b" ".join(words)


def main(seconds="20", seed="0"):
    warnings.simplefilter("ignore")
    rng, end, tried, findings = random.Random(int(seed)), time.process_time() + float(seconds), 0, {}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "s.yml")
        while time.process_time() < end:
            path.write_bytes(text := mutated(rng))
            tried += 1
            try:
                with suppress(RulewiseError):
                    check_study(path)
            except Exception as error:
                findings.setdefault(repr(error)[:80], text)
    print(f"{tried:,} files, {len(findings)} findings", *(f"{k}\n  {v!r}" for k, v in findings.items()), sep="\n")
    return bool(findings)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import mixed

import rulewise as rw
from rulewise.classifiers.storage import dumps, loads

KEPT = Path(__file__).parent / "model_files"
X, y = mixed(n_classes=3)


@pytest.mark.parametrize(
    "path", sorted(KEPT.glob("version-*/*.json")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_a_file_of_every_format_version_opens_whole(path):
    """These files are never written again: each stands for the files that users have."""
    expected = pd.read_csv(path.parent / "expected.csv")
    model = rw.load(path)
    assert type(model).__name__ == path.stem
    assert list(model.predict(expected[model.feature_names_in_])) == list(expected[path.stem])
    stored, again = json.loads(path.read_text()), json.loads(dumps(model))
    assert all(again[part] == stored[part] for part in ("schema", "rules", "decision", "costs", "fitted"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d.update(version=2), "newer format version 2"),
        (lambda d: d.update(format="other"), "not a rulewise model file"),
        (lambda d: d.pop("rules"), "damaged model file: it lacks 'rules'"),
        (lambda d: d["rules"]["if"][0].append(10**6), "out of range"),
        (lambda d: d["rules"]["conditions"][0].update(column=99), "out of range"),
        (lambda d: d["fitted"].update(predict=1), "reserved"),
    ],
)
def test_a_damaged_or_newer_file_is_refused(change, message):
    document = json.loads(dumps(rw.CBA(max_length=2).fit(X, y)))
    change(document)
    with pytest.raises(rw.RulewiseError, match=message):
        loads(json.dumps(document))


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    path = tmp_path / "model.json"
    path.write_text("before")

    def half(self, text, **options):
        self.write_bytes(b"{")
        raise OSError("No space left on device")

    monkeypatch.setattr(Path, "write_text", half)
    with pytest.raises(OSError, match="No space"):
        rw.CBA().fit(X, y).save(path)
    assert [p.read_bytes() for p in tmp_path.iterdir()] == [b"before"]


@pytest.mark.parametrize("kind", [rw.RuleVote, rw.CBA])
def test_a_model_holds_no_personal_values_that_it_does_not_test(kind):
    emails = np.array([f"person{i % 300}@example.org" for i in range(len(X))], object)
    emails[:60] = "office@example.org"
    frame, labels = X.assign(email=emails), y.where(X.index >= 60, "staff")
    model = kind().fit(frame, labels)
    assert "office@example.org" in str(model.rules_) and "person" not in dumps(model)
    assert (model.predict(frame)[:60] == "staff").all()

"""What a study measures, and how each measure is shown."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Measure:
    title: str
    higher_is_better: bool
    digits: str
    unit: str = ""

    @property
    def factor(self) -> int:
        return {"%": 100, "ms": 1000}.get(self.unit, 1)

    @property
    def heading(self) -> str:
        return f"{self.title} ({self.unit})" if self.unit else self.title

    @property
    def noun(self) -> str:
        """The title inside a sentence."""
        return self.title if self.title.isupper() else self.title[0].lower() + self.title[1:]

    def show(self, value: float) -> str:
        return format(value * self.factor, self.digits)


MEASURES = {
    "accuracy": Measure("Accuracy", True, ".2f", "%"),
    "balanced_accuracy": Measure("Balanced accuracy", True, ".2f", "%"),
    "kappa": Measure("Kappa", True, ".3f"),
    "precision": Measure("Precision", True, ".2f", "%"),
    "recall": Measure("Recall", True, ".2f", "%"),
    "micro_f": Measure("Micro F", True, ".2f", "%"),
    "macro_f": Measure("Macro F", True, ".2f", "%"),
    "auc": Measure("AUC", True, ".3f"),
    "rules": Measure("Rules", False, ",.1f"),
    "mean_length": Measure("Mean rule length", False, ".2f"),
    "conditions": Measure("Conditions", False, ",.1f"),
    "rounds": Measure("Rounds", False, ",.0f"),
    "fit_seconds": Measure("Fit time", False, ",.1f", "ms"),
    "predict_seconds": Measure("Predict time", False, ",.1f", "ms"),
}

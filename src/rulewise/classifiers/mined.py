"""The parameters that classifiers on discretized columns, and on mined rules, share."""

from typing import Any, ClassVar

from rulewise.classifiers.base import RuleClassifier
from rulewise.data.cuts import MAX_BINS, Discretization
from rulewise.engines.dataset import Dataset
from rulewise.mining.mine import MAX_CANDIDATES, mine
from rulewise.parameters import Bins, Count, Cuts, Fraction, Length, Method, Support
from rulewise.rules.table import Rules


class DiscreteClassifier(RuleClassifier):
    """A classifier whose conditions are nominal values and fixed intervals.

    Parameters
    ----------
    discretize : cut numeric columns by "mdl" (Fayyad and Irani), equal "frequency" or equal "width".
    max_bins : the most intervals of a column. MDL's best cuts are taken first; None lets it take all.
    cuts : your own cuts for some columns, as `{"age": [18, 65]}`.

    Attributes
    ----------
    cuts_ : the cuts of each numeric column; dates are in seconds since 1970.
    """

    discretize: Method = "mdl"
    max_bins: Bins = MAX_BINS
    cuts: Cuts = None

    def discretization(self) -> Discretization:
        return Discretization(self.discretize, self.max_bins, self.cuts)


class MinedClassifier(DiscreteClassifier):
    """A classifier that starts from all rules that meet a support and a confidence.

    Parameters
    ----------
    min_support : the least share of rows that match a rule and have its class, or a share for each class. Unset,
        the paper's value applies, and a class that gets no rule is mined again relative to its own size.
    min_confidence : the least share of a rule's rows that have its class.
    max_length : the most columns that a rule tests. "auto" is the greatest that fits `max_candidates`.
    max_candidates : the search budget; None is as many as fit in memory.

    Attributes
    ----------
    max_length_ : the length searched.
    budget_reached_ : whether the budget ended the search.
    """

    min_support: Support = None
    min_confidence: Fraction = 0.5
    max_length: Length = "auto"
    max_candidates: Count | None = MAX_CANDIDATES

    default_support: ClassVar[float] = 0.01
    per_class: ClassVar[bool] = False
    """Whether support is a share of the rule's class, not of all rows."""

    def mine(self, data: Dataset, **options: Any) -> Rules:
        """`rulewise.steps.mine` with this classifier's parameters."""
        limits = self.min_support, self.min_confidence, self.max_length, self.max_candidates
        return mine(data, *limits, **{"per_class": self.per_class, "default_support": self.default_support, **options})

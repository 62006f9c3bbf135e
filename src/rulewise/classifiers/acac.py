"""ACAC."""

import numpy as np

from rulewise.classifiers.mined import MinedClassifier
from rulewise.classifiers.voter import Voter
from rulewise.engines.dataset import Dataset
from rulewise.mining.levels import Level
from rulewise.model.vote import Vote
from rulewise.parameters import Fraction
from rulewise.rules.counting import class_counts
from rulewise.rules.measures import ratio
from rulewise.rules.table import Rules


class ACAC(Voter, MinedClassifier):
    """The shortest confident rules whose conditions tend to occur together vote, by their purity and number.

    After Huang, Zhou, He and Wang, "ACAC: associative classification based on all-confidence", IEEE GrC 2011. Unset,
    `min_support` is 0.02. Departures: all-confidence is counted within the rule's class, and a rule's vote is one
    less the entropy of its smoothed class counts, scaled from 0 to 1.

    Parameters
    ----------
    min_all_confidence : the least share that a rule keeps of its class's rows that pass any one of its conditions.
    """

    min_confidence: Fraction = 1.0
    min_all_confidence: Fraction = 0.5

    default_support = 0.02

    def learn(self, data: Dataset) -> Vote:
        return self.vote(self.mine(data, select=self._select).ranked_by(), data)

    def vote(self, rules: Rules, data: Dataset) -> Vote:
        shares = (class_counts(rules, data) + 1) / (rules.covered[:, None] + data.n_classes)
        entropy = ratio(-(shares * np.log(shares)).sum(axis=1), np.log(data.n_classes))
        return Vote.fit(rules, data, np.round(1 - entropy, 12).clip(0), combine="blend")

    def _select(self, level: Level) -> Rules:
        commonest = level.carry["commonest"] = np.maximum(
            level.hits, level.largest_below(level.before.get("commonest"))
        )
        passes = level.frequent & (ratio(level.hits, commonest) >= self.min_all_confidence)
        level.extend = passes & ~level.qualified
        return level.rules(passes & level.qualified)

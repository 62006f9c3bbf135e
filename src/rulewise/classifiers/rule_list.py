"""RuleList."""

from rulewise.classifiers.sized import SizedClassifier
from rulewise.engines.dataset import Dataset
from rulewise.mining.priced.list_search import ListSearch
from rulewise.model.first_match import FirstMatch
from rulewise.rules.counting import majority, recount


class RuleList(SizedClassifier):
    """An IF / ELSE IF list in which one rule decides each row, optimised as a whole.

    Rules are inserted at any place, moved, retuned and deleted, for the least Brier score of the whole list plus a
    price for each condition.
    """

    def learn(self, data: Dataset) -> FirstMatch:
        bins = self._bins(data)
        search = ListSearch(bins, data, self.penalty, self._budget, self.random_state)
        draft = search.run(self.validate)
        rules = bins.rules(draft.rules, majority(draft.counts[:-1], data.class_counts).tolist())
        return FirstMatch.fit(recount(rules, data), data, prior=search.prior, chained=True)

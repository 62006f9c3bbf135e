"""What the searches behind RuleVote and RuleList share: a price for each condition, limits on size, and retuning."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

import numpy as np

from rulewise.kernels import splits
from rulewise.mining.bins import Antecedent, Bins

MOST_CELLS = 2**22  # of the histograms or counts in one round's answer
MOST_STEPS = 300  # at one price


class HasRules(Protocol):
    @property
    def rules(self) -> list[Antecedent]: ...


State = TypeVar("State", bound=HasRules)


@dataclass(frozen=True)
class Budget:
    rules: float = math.inf
    conditions: float = math.inf


class PricedSearch(ABC, Generic[State]):
    """Lowers a loss plus the price of the model's conditions, by local changes.

    The price is set anew before each pass, and falls with the loss, so that the most valuable rules come first. Under
    a budget the model first outgrows it by half, and is then cut back by its weakest rules.
    """

    def __init__(self, bins: Bins, penalty: float, budget: Budget, seed: int | None) -> None:
        self.bins, self.data, self.penalty, self.budget = bins, bins.data, penalty, budget
        self.price = penalty
        self.random = np.random.default_rng(seed)
        self._room = Budget(1.5 * budget.rules + 2, 1.5 * budget.conditions + 6)

    @abstractmethod
    def empty(self) -> State: ...

    @abstractmethod
    def prepared(self, state: State) -> State:
        """Set `price`, to what a condition must now earn."""

    @abstractmethod
    def total(self, state: State) -> float:
        """The loss plus all prices."""

    @abstractmethod
    def improved(self, state: State) -> State:
        """After one pass of changes, none of which raises the total or leaves the `room`."""

    @abstractmethod
    def weakened(self, state: State, sizes: np.ndarray, excess: float) -> State:
        """Without the rule that does least for its size, or a few such whose sizes stay within `excess`."""

    def weight_of(self, loss: float, first_loss: float) -> float:
        """What the price is a share of. It does not vanish with the loss, and is less with many classes to tell apart."""
        return (loss + first_loss / 10) / math.sqrt(math.log2(self.data.n_classes))

    def size(self, rules: Sequence[Antecedent]) -> tuple[int, int]:
        return sum(map(bool, rules)), sum(map(self.bins.size, rules))

    def room(self, rules: Sequence[Antecedent]) -> float:
        """The conditions that a further rule may have; negative if these rules are already too many."""
        n_rules, n_conditions = self.size(rules)
        spare = self._room.conditions - n_conditions
        return spare if n_rules + 1 <= self._room.rules else min(spare, 0 if n_rules <= self._room.rules else -1)

    def settled(self, state: State) -> State:
        """Improved until two passes in a row have gained next to nothing."""
        idle = 0
        for _ in range(MOST_STEPS):
            state = self.prepared(state)
            before, state = self.total(state), self.improved(state)
            self.data.progress.start("Searching: {:,} rules, {:,} conditions".format(*self.size(state.rules)))
            idle = idle + 1 if before - self.total(state) < self.price / 2 + 2e-4 * before else 0
            if idle == 2:
                break
        return state

    def run(self) -> State:
        state = self.empty()
        if self.data.n_classes == 1 or not self.bins.columns or not min(self.budget.rules, self.budget.conditions):
            return state
        state = self.settled(state)
        self._room = self.budget
        if self.room(state.rules) >= 0:
            return state
        while self.room(state.rules) < 0:
            n_rules, n_conditions = self.size(state.rules)
            if n_conditions > self.budget.conditions:
                sizes, excess = list(map(self.bins.size, state.rules)), n_conditions - self.budget.conditions
            else:
                sizes, excess = list(map(bool, state.rules)), n_rules - self.budget.rules
            state = self.weakened(state, np.array(sizes, np.float64), excess / 4)
        return self.settled(state)

    def retunings(
        self,
        rules: list[Antecedent],
        benefits: Callable[[list[int], list[Antecedent]], np.ndarray],
        price: float,
        least: float,
    ) -> list[tuple[float, int, Antecedent]]:
        """Each rule's best change of one test (moved, replaced, dropped or added) that gains over `least`, best first.

        `benefits(owners, parents)` gives, for each parent, a histogram of the loss that its rows save by being in
        the rule at position `owner`. A rule's parents come together, itself first.
        """
        changes: dict[int, tuple[float, int, Antecedent]] = {}
        step = max(1, MOST_CELLS // (5 * self.bins.first[-1]))
        for start in range(0, len(rules), step):
            batch = [(r, stem) for r in range(len(rules))[start : start + step] if rules[r] for stem in stems(rules[r])]
            if not batch:
                continue
            owners, parents = [r for r, _ in batch], [stem for _, stem in batch]
            now = 0.0
            for r, stem, histogram in zip(owners, parents, benefits(owners, parents), strict=True):
                worth, options = self.bins.extensions(stem, histogram, 1, price, splits.BENEFIT)
                now = worth if stem == rules[r] else now
                for value, option in [(worth, stem), *options]:
                    if option and value - now > changes.get(r, (least,))[0]:
                        changes[r] = round(value - now, 6), r, option
        spare, fitting = self._room.conditions - self.size(rules)[1], []
        for change in sorted(changes.values(), key=lambda change: -change[0]):
            if (growth := max(0, self.bins.size(change[2]) - self.bins.size(rules[change[1]]))) <= spare:
                spare -= growth
                fitting.append(change)
        return fitting


def stems(rule: Antecedent) -> list[Antecedent]:
    """The rule, and the rule less each test."""
    return [rule, *(rule[:i] + rule[i + 1 :] for i in range(len(rule)))]


def weakest(harm: np.ndarray, sizes: np.ndarray, excess: float) -> list[int]:
    """The rule whose loss does the least harm for its size, and the next while their sizes stay within `excess`."""
    order = np.argsort(np.where(sizes > 0, harm / np.maximum(sizes, 1), np.inf).round(6), kind="stable")
    return order[: max(1, int((sizes[order].cumsum() <= excess).sum()))].tolist()

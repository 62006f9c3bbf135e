"""A decision as arithmetic on a row's cells, in terms that every target language has."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from rulewise.data.conditions import Condition
from rulewise.data.table import Value
from rulewise.errors import RulewiseError
from rulewise.model.base import Model

LONGEST_CHAIN = 50  # operands in one pair of brackets: parsers nest a level deeper for each

Term = Any  # a Condition, a number, or one of the classes below


class Rough(float):
    """A number whose last bit does not matter. Any other float must be read back exactly."""


@dataclass(frozen=True)
class Cell:
    """A numeric column's value, with dates as seconds since 1970. It is only used where the cell is not missing."""

    column: int


@dataclass(frozen=True, eq=False)
class Op:
    """An operation, from left to right.

    Besides "and", "or", + - * / and the comparisons there are "if" (test, then, else), "exp", "real" (as a 64-bit
    float), "over" (a float division that is 0 where the divisor is), and the "sum of" and "count of" a "few" step.
    """

    name: str
    operands: Sequence[Term]


@dataclass(frozen=True, eq=False)
class Gather:
    """From the values whose tests hold, as the whole of a step.

    "sum" adds them to `start`, and "ordered sum" does so strictly in turn. "first" is the first of them, or else
    `start`; they never fall. "few" keeps the first `start` of them.
    """

    how: Literal["sum", "ordered sum", "first", "few"]
    start: Term
    terms: Sequence[tuple[Term, Term]]


@dataclass(frozen=True, eq=False)
class Step:
    """A named value that may be used more than once. One set `apart` is too deep to be written out in its place."""

    name: str
    value: Term
    apart: bool = False


@dataclass(frozen=True)
class Case:
    """`rule` is the position of the model's rule that the case stands for, if there is one."""

    test: Term
    outcome: int
    rule: int | None = None


@dataclass(frozen=True)
class Formula:
    """The class of the first case whose test holds, or else `default`."""

    model: Model
    cases: Sequence[Case]
    default: int

    def label(self, c: int) -> Value | None:
        return None if c < 0 else self.model.schema.classes[c]


ALWAYS = Op("and", ())


def op(name: str, *operands: Term) -> Op:
    return Op(name, operands)


def joined(name: str, operands: Iterable[Term]) -> Term:
    """An "and", an "or", or a sum whose order is free, grouped so that no chain is long."""
    items = list(operands)
    while len(items) > LONGEST_CHAIN:
        items = [Op(name, items[i : i + LONGEST_CHAIN]) for i in range(0, len(items), LONGEST_CHAIN)]
    if len(items) == 1:
        return items[0]
    return Op(name, items) if items else {"and": ALWAYS, "+": 0}[name]


def parts(term: Term) -> Sequence[Term]:
    if isinstance(term, Op):
        return term.operands
    if isinstance(term, Gather):
        return [part for pair in term.terms for part in pair]
    return [term.value] if isinstance(term, Step) else ()


def new_steps(term: Term, seen: set[Step]) -> Iterator[Step]:
    """The steps that a term needs and that are not yet `seen`, each after those that it needs in turn."""
    waiting = [(term, False)]
    while waiting:
        term, ready = waiting.pop()
        if ready:
            yield term
        elif isinstance(term, Step):
            if term not in seen:
                seen.add(term)
                waiting += [(term, True), (term.value, False)]
        elif not isinstance(term, Condition):
            waiting += [(part, False) for part in reversed(parts(term))]


def bounds(condition: Condition) -> list[tuple[str, float]]:
    """An interval as comparisons of the cell with a number."""
    sides = (">" + "=" * condition.low_closed, condition.low), ("<" + "=" * condition.high_closed, condition.high)
    return [(sign, bound) for sign, bound in sides if abs(bound) != float("inf")]


def unused_prefix(prefix: str, names: Iterable[str]) -> str:
    """A start for our own names that none of the user's has."""
    folded = [name.casefold() for name in names]
    while any(name.startswith(prefix) for name in folded):
        prefix += "_"
    return prefix


def cannot(form: str, why: str, instead: str = "the Python export") -> RulewiseError:
    return RulewiseError(f"this model cannot be written as {form}: {why}; use {instead}")

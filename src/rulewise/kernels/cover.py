"""Passes of a list of rules over a block's rows."""

import numpy as np

from rulewise.kernels.bits import ZERO, match, span, weigh_both
from rulewise.kernels.jit import kernel


@kernel
def count_rules(
    bits: np.ndarray,
    among: np.ndarray,
    class_start: np.ndarray,
    class_weights: np.ndarray,
    weights: np.ndarray,
    items: np.ndarray,
    exclusive: bool,
    counts: np.ndarray,
) -> None:
    """Count by class the rows of `among` that each rule matches. If `exclusive`, a rule takes them out of `among`."""
    rows = np.empty(among.size, np.uint64)
    for r in range(items.shape[0]):
        if not match(bits, items[r], among, 0, among.size, rows):
            continue
        for c in range(class_start.size - 1):
            counts[r, c] = weigh_both(rows, rows, c, class_start, class_weights, weights)
        if exclusive:
            for w in span(0, among.size):
                among[w] &= ~rows[w]


@kernel
def scan(
    bits: np.ndarray,
    lives: np.ndarray,
    class_start: np.ndarray,
    class_weights: np.ndarray,
    weights: np.ndarray,
    items: np.ndarray,
    label: np.ndarray,
    min_share: np.ndarray,
    assumed: np.ndarray,
    n_settled: int,
    count_all: bool,
    hits: np.ndarray,
    covered: np.ndarray,
) -> None:
    """One block's coverage scan. `lives[d]` holds the rows that kept rules have matched at most d times.

    A rule takes a life from the live rows that it matches if it is `assumed` to be kept or, past the first
    `n_settled` rules, if this block's rows alone would keep it: some of them, and at least `min_share`, have its
    class (any row will do for a negative share). `covered` may stay 0 for a rule without hits unless `count_all`.
    """
    live = lives[lives.shape[0] - 1]
    n_words = live.size
    rows = np.empty(n_words, np.uint64)
    # The words of each class that still have live rows lie in these ranges.
    low, high = class_start[:-1].copy(), class_start[1:].copy()
    for r in range(items.shape[0]):
        c = label[r]
        if r < n_settled and not assumed[r] and not count_all:
            continue
        right_rows_decide = not (assumed[r] or count_all or min_share[r] < 0)
        if right_rows_decide and not match(bits, items[r], live, low[c], high[c], rows):
            continue
        if not match(bits, items[r], live, 0, n_words, rows):
            continue
        for other in range(low.size):
            weight = weigh_both(rows, rows, other, class_start, class_weights, weights)
            covered[r] += weight
            if other == c:
                hits[r] = weight
        enough = min_share[r] < 0 or (hits[r] > 0 and hits[r] / covered[r] >= min_share[r])
        if not (assumed[r] or (enough and r >= n_settled)):
            continue
        for d in range(lives.shape[0] - 1, 0, -1):
            fewer, more = lives[d - 1], lives[d]
            for w in span(0, n_words):
                more[w] = (more[w] & ~rows[w]) | fewer[w]
        untouched = lives[0]
        for w in span(0, n_words):
            untouched[w] &= ~rows[w]
        left = 0
        for other in range(low.size):
            while low[other] < high[other] and live[low[other]] == ZERO:
                low[other] += 1
            while low[other] < high[other] and live[high[other] - 1] == ZERO:
                high[other] -= 1
            left += high[other] - low[other]
        if left == 0:
            return


@kernel
def try_insertions(
    bits: np.ndarray,
    valid: np.ndarray,
    class_start: np.ndarray,
    class_weights: np.ndarray,
    weights: np.ndarray,
    items: np.ndarray,
    label: np.ndarray,
    chosen: np.ndarray,
    gain: np.ndarray,
    taken: np.ndarray,
) -> None:
    """What each rule would change if it joined the `chosen` ones, in its place in the list.

    `gain` is the change in the weight that rules get right; `taken` is what the default would lose, by class, and
    its last row is what the default has now.
    """
    n_words = valid.size
    rows, right = np.empty(n_words, np.uint64), np.zeros(n_words, np.uint64)
    rest, live = valid.copy(), valid.copy()
    for r in range(items.shape[0]):
        if chosen[r] and match(bits, items[r], rest, 0, n_words, rows):
            for w in span(class_start[label[r]], class_start[label[r] + 1]):
                right[w] |= rows[w]
            for w in span(0, n_words):
                rest[w] &= ~rows[w]
    for c in range(class_start.size - 1):
        taken[items.shape[0], c] = weigh_both(rest, rest, c, class_start, class_weights, weights)
    for r in range(items.shape[0]):
        if not match(bits, items[r], live, 0, n_words, rows):
            continue
        if chosen[r]:
            for w in span(0, n_words):
                live[w] &= ~rows[w]
            continue
        gain[r] = weigh_both(rows, rows, label[r], class_start, class_weights, weights)
        for c in range(class_start.size - 1):
            gain[r] -= weigh_both(rows, right, c, class_start, class_weights, weights)
            taken[r, c] = weigh_both(rows, rest, c, class_start, class_weights, weights)

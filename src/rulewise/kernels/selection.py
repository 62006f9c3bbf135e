"""What single rules do on a block's rows: the points they give, the rows they lead on, and the items they imply."""

import numpy as np

from rulewise.kernels.bits import ONE, ZERO, lowest, match, span
from rulewise.kernels.jit import kernel


@kernel
def add_own_points(
    bits: np.ndarray,
    valid: np.ndarray,
    class_start: np.ndarray,
    items: np.ndarray,
    label: np.ndarray,
    points: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Add each rule's points to the slots of its own class that it matches."""
    rows = np.empty(valid.size, np.uint64)
    for r in range(items.shape[0]):
        low, high, value = class_start[label[r]], class_start[label[r] + 1], points[r]
        if match(bits, items[r], valid, low, high, rows):
            for w in range(low, high):
                word = rows[w]
                while word:
                    totals[np.uint64(64 * w + lowest(word))] += value
                    word &= word - ONE


@kernel
def mark_leaders(
    bits: np.ndarray,
    class_start: np.ndarray,
    items: np.ndarray,
    label: np.ndarray,
    new_rank: np.ndarray,
    open_rows: np.ndarray,
    left: np.ndarray,
    leads: np.ndarray,
) -> None:
    """Mark the rules that are right on a row on which no rule of an earlier rank is. Rules may share a rank.

    `open_rows` are those that earlier ranks are not right on, and `left` those that the present rank is not either.
    """
    rows = np.empty(left.size, np.uint64)
    changed = True
    for r in range(items.shape[0]):
        if new_rank[r] and changed:
            for w in span(0, left.size):
                open_rows[w] = left[w]
            changed = False
        low, high = class_start[label[r]], class_start[label[r] + 1]
        if match(bits, items[r], open_rows, low, high, rows):
            leads[r] = 1
            changed = True
            for w in span(low, high):
                left[w] &= ~rows[w]


@kernel
def mark_exceptions(
    bits: np.ndarray, valid: np.ndarray, items: np.ndarray, candidates: np.ndarray, broken: np.ndarray
) -> None:
    """For each rule and each of the `candidates`, whether a row matches the rule but lacks that item."""
    rows, words = np.empty(valid.size, np.uint64), np.empty(valid.size, np.uint64)
    for r in range(items.shape[0]):
        if not match(bits, items[r], valid, 0, valid.size, rows):
            continue
        n = 0
        for w in span(0, valid.size):
            words[n] = w
            n += rows[w] != ZERO
        for i in range(candidates.size):
            row = bits[candidates[i]]
            for k in range(n):
                if rows[words[k]] & ~row[words[k]]:
                    broken[r, i] = True
                    break

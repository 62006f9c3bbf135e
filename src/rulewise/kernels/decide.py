"""Applying rules to rows, which are in their own order, 64 to a word."""

import numpy as np

from rulewise.kernels.bits import ONE, ZERO, lowest, match
from rulewise.kernels.jit import kernel

TILE = 64  # words at a time, so that the rows' results stay in the cache


@kernel
def first_match(bits: np.ndarray, valid: np.ndarray, items: np.ndarray, out: np.ndarray) -> None:
    """For each row, the first rule that it matches. Other rows keep their value."""
    live, rows = valid.copy(), np.empty(valid.size, np.uint64)
    for tile in range(0, valid.size, TILE):
        low, high = tile, min(tile + TILE, valid.size)
        for r in range(items.shape[0]):
            if not match(bits, items[r], live, low, high, rows):
                continue
            for w in range(low, high):
                word = rows[w]
                live[w] &= ~word
                while word:
                    out[64 * w + lowest(word)] = r
                    word &= word - ONE
            while low < high and live[low] == ZERO:
                low += 1
            while low < high and live[high - 1] == ZERO:
                high -= 1
            if low == high:
                break


@kernel
def match_all(bits: np.ndarray, valid: np.ndarray, items: np.ndarray, out: np.ndarray) -> None:
    """Each rule's bitmap."""
    for r in range(items.shape[0]):
        match(bits, items[r], valid, 0, valid.size, out[r])


@kernel
def add_votes(
    bits: np.ndarray,
    valid: np.ndarray,
    items: np.ndarray,
    label: np.ndarray,
    points: np.ndarray,
    most: int,
    totals: np.ndarray,
    voters: np.ndarray,
    first: np.ndarray,
) -> None:
    """By class and row: the points of the first `most` matching rules, how many they are, and the first of them."""
    rows = np.empty(valid.size, np.uint64)
    for low in range(0, valid.size, TILE):
        high = min(low + TILE, valid.size)
        for r in range(items.shape[0]):
            if not match(bits, items[r], valid, low, high, rows):
                continue
            total, count, best = totals[label[r]], voters[label[r]], first[label[r]]
            for w in range(low, high):
                word = rows[w]
                while word:
                    i = np.uint64(64 * w + lowest(word))
                    if count[i] < most:
                        total[i] += points[r]
                        count[i] += 1
                        best[i] = min(best[i], r)
                    word &= word - ONE


@kernel
def add_points(bits: np.ndarray, valid: np.ndarray, items: np.ndarray, points: np.ndarray, totals: np.ndarray) -> None:
    """Add each rule's points for each class to the totals, by class and row, of the rows that it matches."""
    rows = np.empty(valid.size, np.uint64)
    for low in range(0, valid.size, TILE):
        high = min(low + TILE, valid.size)
        for r in range(items.shape[0]):
            if not match(bits, items[r], valid, low, high, rows):
                continue
            for c in range(points.shape[1]):
                value, total = points[r, c], totals[c]
                if value == 0:
                    continue
                for w in range(low, high):
                    word = rows[w]
                    while word:
                        total[np.uint64(64 * w + lowest(word))] += value
                        word &= word - ONE

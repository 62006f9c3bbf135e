"""Histograms of rows over their bins, and the best test of each column on them.

Column j owns the bins `first[j]` to `first[j + 1]`, of which the last is for missing cells. A histogram has, for each
bin and channel, two sums.
"""

import math

import numpy as np

from rulewise.kernels.bits import span
from rulewise.kernels.jit import helper, kernel, lean_kernel

# What the two sums mean, and so what a set of bins is worth.
NEWTON = 0  # a class's slope and curvature: the loss saved by the best points
BENEFIT = 1  # loss saved and loss added: their difference
PURITY = 2  # the same: FOIL's gain over the share that `scale` gives

MOST_VALUES = 6  # in a set
AT_MOST, ABOVE, MISSING, KNOWN, AMONG, NOT_AMONG = range(6)


@kernel
def add_terms(
    bins: np.ndarray, first: np.ndarray, slots: np.ndarray, terms: np.ndarray, n: int, histogram: np.ndarray
) -> None:
    """Add the first `n` terms (channel, first sum, second sum) of the rows in `slots` to the bins of `first`."""
    width = np.uint64(histogram.shape[1])
    flat = histogram.reshape(histogram.size)
    for low in range(0, n, 1024):
        for j in range(first.size - 1):
            start, missing = np.uint64(first[j]), np.uint64(first[j + 1] - first[j] - 1)
            for i in span(low, min(low + 1024, n)):
                place = start + min(np.uint64(bins[j, np.uint32(slots[i])]), missing)
                at = np.uint64(2) * (place * width + np.uint64(terms[i, 0]))
                flat[at] += terms[i, 1]
                flat[at + np.uint64(1)] += terms[i, 2]


@helper
def _worth(base: np.ndarray, sign: float, sums: np.ndarray, meaning: int, scale: np.ndarray, charge: float) -> float:
    """The worth of `base + sign * sums`. `scale` and `charge` are described in `best_tests`."""
    worth = 0.0
    if meaning == NEWTON:
        for c in span(0, scale.shape[0]):
            slope, curvature = base[c, 0] + sign * sums[c, 0], base[c, 1] + sign * sums[c, 1]
            # The intercept moves too, which leaves only the contrast with the other rows to resist.
            slope -= curvature * scale[c, 2]
            gain = slope * slope / (2 * (max(curvature * (1 - curvature * scale[c, 0]), 0.0) + scale[c, 1]))
            worth += max(gain - charge, 0.01 * gain)
    else:
        saved, added = base[0, 0] + sign * sums[0, 0], base[0, 1] + sign * sums[0, 1]
        if meaning == BENEFIT:
            worth = saved - added
        elif saved > 1e-9:
            worth = saved * math.log(saved / (saved + added + scale[0, 1]) / scale[0, 0])
    return worth


@lean_kernel
def best_tests(
    histogram: np.ndarray,
    first: np.ndarray,
    nominal: np.ndarray,
    usable: np.ndarray,
    meaning: int,
    scale: np.ndarray,
    charge: float,
    value_cost: float,
    worth: np.ndarray,
    tests: np.ndarray,
    sums: np.ndarray,
    filled: np.ndarray,
) -> float:
    """For each column and side, its best test (kind, then bins, padded with -1) and what its rows are worth.

    Side 0 has the kinds AT_MOST, MISSING and AMONG, and side 1 their opposites. Only `usable` bins are named, and each
    value of a set after the first costs `value_cost`. For NEWTON, `scale` has each class's inverse total curvature,
    the ridge and its slope per curvature, and a point costs `charge`; for PURITY it has a share and a prior.
    Returns the worth of all rows. `sums`, of four zeroed bins, and `filled`, a flag for each bin, are scratch.
    """
    width = histogram.shape[1]
    nothing, total, known, run = sums[0], sums[1], sums[2], sums[3]
    for j in range(nominal.size):
        start, missing = first[j], first[j + 1] - 1
        for c in range(width):
            known[c, 0] = known[c, 1] = 0.0
        n_filled = 0
        for b in span(start, missing + 1):
            into, some = known if b < missing else total, False
            for c in span(0, width):
                some |= (histogram[b, c, 0] != 0) | (histogram[b, c, 1] != 0)
                into[c, 0], into[c, 1] = known[c, 0] + histogram[b, c, 0], known[c, 1] + histogram[b, c, 1]
            filled[b] = some
            n_filled += some
        for side in range(2):
            best, sign = -np.inf, 1.0 - 2 * side
            for k in range(MOST_VALUES + 1):
                tests[j, side, k] = -1
            for c in range(width):
                run[c, 0] = run[c, 1] = 0.0
            base = nothing if side == 0 else total if nominal[j] else known
            last, size = -1, 0
            while n_filled > 1 and size < MOST_VALUES:
                chosen, goal = -1, best + value_cost * size
                for b in range(start, missing):
                    if not filled[b] or not usable[b]:
                        continue
                    taken = False
                    for k in range(size):
                        taken |= tests[j, side, k + 1] == b - start
                    if taken:
                        continue
                    if nominal[j]:
                        for c in span(0, width):
                            run[c, 0] += histogram[b, c, 0]
                            run[c, 1] += histogram[b, c, 1]
                    gain = _worth(base, sign, run, meaning, scale, charge) if nominal[j] or last >= 0 else -np.inf
                    if gain > goal + 1e-7:  # a cut goes to the middle of the empty bins before this one
                        chosen, goal = b if nominal[j] else (last + b - 1) // 2, gain
                    for c in span(0, width):
                        run[c, 0] += -histogram[b, c, 0] if nominal[j] else histogram[b, c, 0]
                        run[c, 1] += -histogram[b, c, 1] if nominal[j] else histogram[b, c, 1]
                    last = b
                if chosen < 0:
                    break
                best = goal - value_cost * size
                size += 1
                tests[j, side, 0], tests[j, side, size] = (AMONG if nominal[j] else AT_MOST) + side, chosen - start
                if not nominal[j]:
                    break
                for c in span(0, width):
                    run[c, 0] += histogram[chosen, c, 0]
                    run[c, 1] += histogram[chosen, c, 1]
            if filled[missing] and n_filled > 1:
                gain = _worth(total if side else nothing, sign, histogram[missing], meaning, scale, charge)
                if gain > best + 1e-7:
                    best, tests[j, side, 0] = gain, MISSING + side
            worth[j, side] = best
    return _worth(nothing, 1.0, total, meaning, scale, charge)

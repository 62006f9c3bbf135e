"""Adding and dropping rules and points under a quadratic model of the loss, by the sweep operator.

`table` is the curvature, bordered by the right-hand side of the normal equations, with the `active` points swept.
Its last column then holds an active point's best value, or an inactive one's slope, and sweeping point j lowers the
loss by `table[j, -1] ** 2 / (2 * table[j, j])`, whichever way it goes.
"""

import numpy as np

from rulewise.kernels.bits import span
from rulewise.kernels.jit import helper, kernel


@helper
def _sweep(table: np.ndarray, size: int, j: int, pivot_row: np.ndarray) -> None:
    pivot = table[j, j]
    for a in span(0, size):
        pivot_row[a] = table[j, a]
    for a in span(0, size):
        factor = pivot_row[a] / pivot
        if factor != 0:
            for b in span(0, size):
                table[a, b] -= factor * pivot_row[b]
    for a in span(0, size):
        table[j, a] = table[a, j] = pivot_row[a] / abs(pivot)
    table[j, j] = -1 / pivot


@kernel
def sweep(table: np.ndarray, points: np.ndarray, active: np.ndarray) -> None:
    """Switch these points on or off."""
    pivot_row = np.empty(table.shape[0])
    for j in points:
        _sweep(table, table.shape[0], j, pivot_row)
        active[j] = not active[j]


@kernel
def rate_rules(
    table: np.ndarray,
    active: np.ndarray,
    first: np.ndarray,
    members: np.ndarray,
    charge: float,
    hopeless: float,
    gain: np.ndarray,
    switched: np.ndarray,
) -> None:
    """What switching each rule would gain, with `charge` for a point, and the points `switched` to do it.

    Rule r has the points `members[first[r]:first[r + 1]]`. One with active points loses them all. Another gets its
    best point, and then each that is worth the charge. A gain below `hopeless` may be only an upper bound.
    """
    most = 0
    for r in range(gain.size):
        most = max(most, first[r + 1] - first[r])
    small, pivot_row, last = np.empty((most + 1, most + 1)), np.empty(most + 1), table.shape[0] - 1
    for r in range(gain.size):
        n, start, on = first[r + 1] - first[r], first[r], False
        bound = np.inf  # dropping all its points does at least the harm of dropping one
        for j in members[start : start + n]:
            on, switched[j] = on | active[j], False
            if active[j]:
                bound = min(bound, table[j, last] ** 2 / (2 * table[j, j]) + n * charge)
        if bound < hopeless:
            gain[r] = bound
            continue
        for a in range(n):
            for b in range(n):
                small[a, b] = table[members[start + a], members[start + b]]
            small[a, n] = small[n, a] = table[members[start + a], last]
        small[n, n] = gain[r] = 0.0
        for step in range(n):
            best, most_gain = -1, -np.inf
            for a in range(n):
                if not switched[members[start + a]] and active[members[start + a]] == on:
                    change = small[a, n] ** 2 / (2 * small[a, a]) + (charge if on else -charge)
                    if change > most_gain + 1e-7:
                        best, most_gain = a, change
            if best < 0 or (not on and step > 0 and most_gain <= 0):
                break
            gain[r] += most_gain
            switched[members[start + best]] = True
            _sweep(small, n + 1, best, pivot_row)

"""The level-wise search: make candidates, count them, and pick the rules.

A level is a list of (antecedent, class) pairs sorted by items, then class. Pairs `start[p]` to `start[p + 1]` share
the antecedent `prefixes[p]` and each add the item `last`. `subs[i, j]` is pair i less its j-th item, as an index into
the pairs that the level before passed on.
"""

import numpy as np

from rulewise.kernels.bits import count_both, span, weigh_both
from rulewise.kernels.jit import kernel


@kernel
def pass_on(
    chosen: np.ndarray,
    prefixes: np.ndarray,
    start: np.ndarray,
    last: np.ndarray,
    label: np.ndarray,
    n_classes: int,
    key: np.ndarray,
    node: np.ndarray,
    node_start: np.ndarray,
    child_start: np.ndarray,
    antecedents: np.ndarray,
) -> int:
    """Index the `chosen` pairs by antecedent (`node`) and by prefix. Returns the number of antecedents."""
    depth = prefixes.shape[1]
    n = i = 0
    for p in range(prefixes.shape[0]):
        child_start[p] = i
        item = -1
        while i < chosen.size and chosen[i] < start[p + 1]:
            if last[chosen[i]] != item:
                item = last[chosen[i]]
                for j in range(depth):
                    antecedents[n, j] = prefixes[p, j]
                antecedents[n, depth] = item
                node_start[n] = i
                n += 1
            key[i] = item * n_classes + label[chosen[i]]
            node[i] = n - 1
            i += 1
    child_start[prefixes.shape[0]] = i
    node_start[n] = i
    return n


@kernel
def join(
    antecedents: np.ndarray,
    node_start: np.ndarray,
    child_start: np.ndarray,
    chosen: np.ndarray,
    old_subs: np.ndarray,
    old_node: np.ndarray,
    old_last: np.ndarray,
    old_label: np.ndarray,
    key: np.ndarray,
    item_column: np.ndarray,
    n_classes: int,
    limit: int,
    start: np.ndarray,
    last: np.ndarray,
    label: np.ndarray,
    subs: np.ndarray,
) -> int:
    """Make the pairs one item longer whose subsets were all passed on, and return how many there are.

    With empty outputs it only counts. It gives up once the count is past `limit`.
    """
    k = antecedents.shape[1]
    own = np.zeros(n_classes, np.int64)
    at, end = np.zeros(k, np.int64), np.zeros(k, np.int64)
    m = 0
    for x in range(antecedents.shape[0]):
        start[x] = m
        for i in range(node_start[x], node_start[x + 1]):
            own[old_label[i]] = i
        for j in range(k):
            subset = old_node[old_subs[chosen[node_start[x]], j]]
            at[j], end[j] = child_start[subset], child_start[subset + 1]
        column = item_column[antecedents[x, k - 1]]
        for sibling in span(node_start[x + 1], end[k - 1]):
            pair = own[np.uint32(old_label[sibling])]
            if pair < node_start[x] or old_label[pair] != old_label[sibling]:
                continue
            if item_column[np.uint32(old_last[sibling])] == column:
                continue
            # Siblings come in key order, so each subset's children are walked once.
            wanted, found = key[sibling], True
            for j in span(0, k - 1):
                i = at[j]
                while i < end[j] and key[np.uint64(i)] < wanted:
                    i += 1
                at[j] = i
                if i == end[j] or key[np.uint64(i)] != wanted:
                    found = False
                    break
            if not found:
                continue
            if m < last.size:
                row = np.uint64(m)
                last[row], label[row] = old_last[sibling], old_label[sibling]
                for j in span(0, k - 1):
                    subs[row, j] = at[j]
                subs[row, k - 1], subs[row, k] = sibling, pair
            m += 1
        if m > limit:
            break
    start[antecedents.shape[0]] = m
    return m


@kernel
def count_pairs(
    bits: np.ndarray,
    valid: np.ndarray,
    class_start: np.ndarray,
    class_weights: np.ndarray,
    weights: np.ndarray,
    prefixes: np.ndarray,
    start: np.ndarray,
    last: np.ndarray,
    label: np.ndarray,
    low: int,
    high: int,
    hits: np.ndarray,
    covered: np.ndarray,
) -> None:
    """For the pairs of prefixes `low` to `high`, count the matching rows of the pair's class and of all classes."""
    depth, n_words, n_classes = prefixes.shape[1], valid.size, class_start.size - 1
    stack = np.empty((depth + 1, n_words), np.uint64)
    for w in range(n_words):
        stack[0, w] = valid[w]
    rows = stack[depth]
    plain = weights.size == 0 and class_weights.size == 0
    built = -1
    for p in range(low, high):
        i, stop = start[p], start[p + 1]
        if i == stop:
            continue
        shared = 0
        while built >= 0 and shared < depth and prefixes[p, shared] == prefixes[built, shared]:
            shared += 1
        for d in range(shared, depth):
            above, below, row = stack[d], stack[d + 1], bits[prefixes[p, d]]
            for w in span(0, n_words):
                below[w] = above[w] & row[w]
        built = p
        while i < stop:
            first, item = i, last[i]
            row = bits[item]
            total = 0
            if plain:
                done = 0
                while i < stop and last[i] == item:
                    begin, finish = class_start[label[i]], class_start[label[i] + 1]
                    if done < begin:
                        total += count_both(rows, row, done, begin)
                    own = count_both(rows, row, begin, finish)
                    hits[i] = own
                    total += own
                    done = finish
                    i += 1
                total += count_both(rows, row, done, n_words)
            else:
                for c in range(n_classes):
                    own = weigh_both(rows, row, c, class_start, class_weights, weights)
                    total += own
                    if i < stop and last[i] == item and label[i] == c:
                        hits[i] = own
                        i += 1
            for j in range(first, i):
                covered[j] = total


@kernel
def largest_per_antecedent(start: np.ndarray, last: np.ndarray, values: np.ndarray, where: np.ndarray) -> None:
    """For each pair, the first pair of the same antecedent that has the largest value."""
    for p in range(start.size - 1):
        i = start[p]
        while i < start[p + 1]:
            first = best = i
            while i < start[p + 1] and last[i] == last[first]:
                if values[i] > values[best]:
                    best = i
                i += 1
            for j in range(first, i):
                where[j] = best


@kernel
def largest_below(subs: np.ndarray, values: np.ndarray, low: int, high: int, out: np.ndarray) -> None:
    """For pairs `low` to `high`, the largest value among the subsets with one item fewer."""
    for i in span(low, high):
        most = -np.inf
        for j in span(0, subs.shape[1]):
            most = max(most, values[np.uint32(subs[i, j])])
        out[i] = most


@kernel
def spell(chosen: np.ndarray, prefixes: np.ndarray, start: np.ndarray, last: np.ndarray, items: np.ndarray) -> None:
    """Write the items of the `chosen` pairs, which are in rising order."""
    depth, p = prefixes.shape[1], 0
    for i in range(chosen.size):
        while start[p + 1] <= chosen[i]:
            p += 1
        for j in range(depth):
            items[i, j] = prefixes[p, j]
        items[i, depth] = last[chosen[i]]

"""Sorting many rules by few distinct counts, and finding rules that contain better ones."""

import numpy as np

from rulewise.kernels.bits import ONE, mix
from rulewise.kernels.jit import kernel


@kernel
def group_alike(
    hits: np.ndarray, covered: np.ndarray, label: np.ndarray, length: np.ndarray, group: np.ndarray, first: np.ndarray
) -> int:
    """Number the distinct (hits, covered, class, length), the counts given as bits, and note each one's first rule."""
    size, n = 1 << 12, 0
    table = np.zeros(size, np.int32)
    seen = np.empty((hits.size + 1, 4), np.uint64)
    for i in range(hits.size):
        if 3 * n > size:
            size *= 4
            table = np.zeros(size, np.int32)
            for g in range(1, n + 1):
                at = seen[g, 3] & np.uint64(size - 1)
                while table[at]:
                    at = (at + ONE) & np.uint64(size - 1)
                table[at] = g
        rest = np.uint64(label[i]) << np.uint64(16) | np.uint64(length[i])
        code = mix(hits[i] ^ (covered[i] >> np.uint64(24) | covered[i] << np.uint64(40)) ^ rest * np.uint64(31))
        at = code & np.uint64(size - 1)
        while True:
            g = table[at]
            if g == 0:
                first[n] = i
                n += 1
                table[at] = g = n
                seen[g, 0], seen[g, 1], seen[g, 2], seen[g, 3] = hits[i], covered[i], rest, code
            if seen[g, 0] == hits[i] and seen[g, 1] == covered[i] and seen[g, 2] == rest:
                break
            at = (at + ONE) & np.uint64(size - 1)
        group[i] = g - 1
    return n


@kernel
def order_by_place(group: np.ndarray, place: np.ndarray, order: np.ndarray) -> None:
    """A stable counting sort of the rules by `place[group]`."""
    begin = np.zeros(place.size + 1, np.int64)
    for i in range(group.size):
        begin[place[group[i]] + 1] += 1
    for p in range(place.size):
        begin[p + 1] += begin[p]
    for i in range(group.size):
        p = place[group[i]]
        order[begin[p]] = i
        begin[p] += 1


@kernel
def most_general(items: np.ndarray, length: np.ndarray, n_items: int, keep: np.ndarray) -> None:
    """Keep each rule unless an earlier one has a subset of its items. Items are in rising order."""
    # The kept antecedents form a trie, whose edges (node, item) live in one hash table.
    size = 16
    while size < 2 * items.size:
        size *= 2
    mask = np.uint64(size - 1)
    edge, child = np.zeros(size, np.int64), np.empty(size, np.int32)
    ends = np.zeros(items.size + 1, np.bool_)
    path, tried = np.zeros(items.shape[1] + 1, np.int64), np.zeros(items.shape[1] + 1, np.int64)
    n_nodes = 1
    for r in range(items.shape[0]):
        depth, tried[0], found = 0, 0, ends[0]
        while depth >= 0 and not found:
            j = tried[depth]
            if j == length[r]:
                depth -= 1
                continue
            tried[depth] += 1
            wanted = path[depth] * n_items + items[r, j] + 1
            at = mix(np.uint64(wanted)) & mask
            while edge[at] and edge[at] != wanted:
                at = (at + ONE) & mask
            if edge[at]:
                depth += 1
                path[depth], tried[depth], found = child[at], j + 1, ends[child[at]]
        keep[r] = not found
        if found:
            continue
        node = 0
        for j in range(length[r]):
            wanted = node * n_items + items[r, j] + 1
            at = mix(np.uint64(wanted)) & mask
            while edge[at] and edge[at] != wanted:
                at = (at + ONE) & mask
            if not edge[at]:
                edge[at], child[at] = wanted, n_nodes
                n_nodes += 1
            node = child[at]
        ends[node] = True

"""The classic classifiers step by step, with no shortcut. Each gives its rules and a function from a row to its class.

A row is a set of items, as in `twins`.
"""

import math
from collections import Counter
from fractions import Fraction
from itertools import combinations

import numpy as np
from twins import Rule, confidence, drop_specific, pessimistic, standard_rank


def matches(rule, row):
    """An item with a third member is negated."""
    return all((item[:2] in row) == (len(item) == 2) for item in rule.items)


def first_match(rules, default):
    return lambda row: next((rule.label for rule in rules if matches(rule, row)), default)


def voting(rules, default, score):
    """The best-scoring classes of a row. Where there are several, the first has the best-ranked rule."""

    def decide(row):
        matching = [rule for rule in rules if matches(rule, row)]
        scores = {r.label: score([other for other in matching if other.label == r.label], matching) for r in matching}
        return max(scores, key=lambda c: round(scores[c], 9), default=default)

    return decide


def signed_phi_squared(data, rule, hits=None):
    n, rows, size = data.n, len(rule.rows), data.size[rule.label]
    excess, spread = n * (hits or rule.hits) - rows * size, rows * size * (n - rows) * (n - size)
    return Fraction(excess * abs(excess), spread) if spread else 0


def cmar(data, support, min_confidence, times):
    def chi2(rule, hits=None):
        return data.n * signed_phi_squared(data, rule, hits)

    def score(group, _):
        return sum(chi2(r) ** 2 / chi2(r, min(len(r.rows), data.size[r.label])) for r in group)

    significant = [rule for rule in data.mine(support, min_confidence) if chi2(rule) >= 3.8415]
    rules = data.cover(drop_specific(standard_rank(significant)), times)
    return rules, voting(rules, data.majority(), score)


def mac(data, support, min_confidence):
    rules = data.cover(standard_rank(data.mine(support, min_confidence)), need_correct=False)
    return rules, voting(rules, data.majority(data.left(rules)), lambda group, _: len(group))


def accf(data, support, min_confidence, cover):
    def is_closed(rule):
        return all(item in rule.items for item, rows in data.rows.items() if rule.rows <= rows)

    rules = standard_rank(filter(is_closed, data.mine(support, min_confidence)))
    rules = data.cover(rules) if cover else rules
    overlaps = [rule._replace(items=(item,)) for rule in rules for item in rule.items]
    return rules, first_match(rules + overlaps, data.majority())


def l3(data, support, min_confidence):
    mined = data.mine(support, min_confidence, per_class=True)
    live, used, spare = set(range(data.n)), [], []
    for rule in sorted(mined, key=lambda r: (-confidence(r), -r.hits, -len(r.items), r.items, r.label)):
        if not live & rule.rows:
            spare.append(rule)
        elif any(data.y[i] == rule.label for i in live & rule.rows):
            used.append(rule)
            live -= rule.rows
    return used + spare, first_match(used + spare, data.majority())


def candidates(data, extendable):
    """Level by level, every rule all of whose subsets with one item fewer are `extendable` candidates."""
    passed = {((), c) for c in range(len(data.classes))}
    for items in data.antecedents():
        for c in range(len(data.classes)):
            if all((subset, c) in passed for subset in combinations(items, len(items) - 1)):
                yield (rule := data.rule(items, c))
                if extendable(rule):
                    passed.add((items, c))


def acn(data, support, min_confidence, min_correlation, min_accuracy):
    least, rules = data.threshold(support), []
    for rule in candidates(data, lambda rule: rule.hits >= least):
        rules.append(rule)
        for item in rule.items:
            rows = data.rule([other for other in rule.items if other != item], rule.label).rows - data.rows[item]
            items = tuple((*other, "not") if other == item else other for other in rule.items)
            rules.append(Rule(items, rule.label, rows, sum(data.y[i] == rule.label for i in rows)))
    rules = [r for r in rules if r.hits >= least and confidence(r) >= Fraction(str(min_confidence))]
    rules = [r for r in rules if signed_phi_squared(data, r) >= Fraction(str(min_correlation)) ** 2]

    def negative(rule):
        return any(len(item) == 3 for item in rule.items)

    def rank(r):
        return -confidence(r), -signed_phi_squared(data, r), -r.hits, len(r.items), negative(r), r.items, r.label

    live, kept = set(range(data.n)), []
    for rule in sorted(rules, key=rank):
        right = sum(data.y[i] == rule.label for i in live & rule.rows)
        if right and (not negative(rule) or right / len(live & rule.rows) >= min_accuracy):
            kept.append(rule)
            live -= rule.rows
    return kept, first_match(kept, data.majority(live))


def acac(data, support, min_confidence, min_all_confidence):
    def passes(rule):
        commonest = max(data.rule([item], rule.label).hits for item in rule.items)
        return rule.hits >= data.threshold(support) and rule.hits / commonest >= min_all_confidence

    def entropy(rule):
        n_classes, counts = len(data.classes), Counter(data.y[i] for i in rule.rows)
        shares = [(counts[c] + 1) / (len(rule.rows) + n_classes) for c in range(n_classes)]
        return -sum(p * math.log(p, n_classes) for p in shares) if n_classes > 1 else 0

    def score(group, matching):
        mean = sum(len(r.rows) * entropy(r) for r in group) / sum(len(r.rows) for r in group)
        return 0.9 * (1 - mean) + 0.1 * len(group) / len(matching)

    confident = Fraction(str(min_confidence))
    found = candidates(data, lambda rule: passes(rule) and confidence(rule) < confident)
    rules = standard_rank(rule for rule in found if passes(rule) and confidence(rule) >= confident)
    return rules, voting(rules, data.majority(), score)


def adt(data, min_confidence, min_merit):
    root = data.rule((), data.majority())
    rules = drop_specific(standard_rank([root, *data.mine(0, min_confidence)]))
    assert rules[-1] == root
    children, owned = {rule: [] for rule in rules}, {rule: set() for rule in rules}
    for rule in rules[:-1]:
        children[next(other for other in rules if set(other.items) < set(rule.items))].append(rule)
    for i in range(data.n):
        owned[next(rule for rule in rules if i in rule.rows)].add(i)

    def cost(rule, rows):
        return len(rows) * pessimistic(len(rows), sum(data.y[i] != rule.label for i in rows))

    def pruned(rule):
        subtree = [rule, *(node for child in children[rule] for node in pruned(child))]
        rows = set().union(*(owned[node] for node in subtree))
        if cost(rule, rows) > sum(cost(node, owned[node]) for node in subtree) + 1e-9:
            return subtree
        owned[rule] = rows
        return [rule]

    survivors = set(pruned(root))
    assert sorted(i for rule in survivors for i in owned[rule]) == list(range(data.n))
    merit = {r: sum(data.y[i] == r.label for i in owned[r]) / max(len(owned[r]), 1) for r in survivors}
    kept = [rule for rule in rules[:-1] if rule in survivors and merit[rule] >= min_merit]
    return kept, first_match(kept, root.label)


def cpar(data, decay, min_weight, similarity, max_length, best_k):
    def grow(c):
        weights, queue = [1.0] * data.n, []

        def weigh(items):
            rows = data.rule(items, c).rows
            return sum(weights[i] for i in rows if data.y[i] == c), sum(data.y[i] != c for i in rows)

        while weigh(())[0] > min_weight * data.size[c]:
            items = queue.pop(0) if queue else ()
            while len(items) != max_length:
                (p, q), gains = weigh(items), {}
                for item in data.rows:
                    longer = tuple(sorted((*items, item)))
                    p1, q1 = weigh(longer)
                    if p1 and item[0] not in dict(items):
                        gains[longer] = round(p1 * (math.log(p1 / (p1 + q1)) - math.log(p / (p + q))), 9)
                good = sorted((longer for longer in gains if gains[longer] >= 0.7), key=lambda longer: -gains[longer])
                if not good:
                    break
                items = good[0]
                queue += [
                    x for x in good[1:] if similarity and gains[x] >= similarity * gains[items] and x not in queue
                ]
            if not items:
                return
            yield (rule := data.rule(items, c))
            weights = [weight * decay if i in rule.rows else weight for i, weight in enumerate(weights)]

    def laplace(rule):
        return Fraction(rule.hits + 1, len(rule.rows) + len(data.classes))

    grown = {rule for c in range(len(data.classes)) for rule in grow(c)}
    rules = sorted(grown, key=lambda r: (-laplace(r), -r.hits, len(r.items), r.items, r.label))
    return rules, voting(rules, data.majority(), lambda g, _: sum(map(laplace, g[:best_k])) / len(g[:best_k]))


def caep(data, support, min_growth, reduce, percentile):
    """The patterns and their votes."""

    def supports(rule):
        size = data.size[rule.label]
        return Fraction(rule.hits, size), Fraction(len(rule.rows) - rule.hits, data.n - size)

    def growth(rule):
        inside, outside = supports(rule)
        return inside / outside if outside else math.inf

    mined = data.mine(support, 0, per_class=True) if len(data.classes) > 1 else []
    rates = {rule: growth(rule) for rule in mined if growth(rule) >= min_growth}

    def reducible(r):
        return any(s.label == r.label and set(s.items) < set(r.items) and rates[s] >= rates[r] for s in rates)

    rules = standard_rank(rule for rule in rates if not (reduce and reducible(rule)))
    weights = {rule: float(supports(rule)[0] ** 2 / sum(supports(rule))) for rule in rules}
    base = {}
    for c in range(len(data.classes)):
        scores = [
            sum(weights[r] for r in rules if r.label == c and i in r.rows) for i in range(data.n) if data.y[i] == c
        ]
        base[c] = np.percentile(scores, percentile) or min(filter(None, scores), default=1)
    return rules, [weights[rule] / base[rule.label] for rule in rules]


def garc(data, support, min_confidence):
    def entropy_left(j):
        groups = [rows for (column, _), rows in data.rows.items() if column == j]
        groups.append(set(range(data.n)).difference(*groups))
        return round(sum(n * math.log(len(g) / n) for g in groups for n in Counter(data.y[i] for i in g).values()), 9)

    def allowed(rule):
        shorter = [other for other in kept if set(other.items) < set(rule.items)]
        precedes = [(confidence(rule), rule.hits) > (confidence(other), other.hits) for other in shorter]
        tests_it = len(rule.items) == 1 or column in dict(rule.items)
        return tests_it and all(precedes) and all(other.label != rule.label for other in shorter)

    column, kept = min(range(len(data.names)), key=entropy_left), []
    qualified = standard_rank(data.mine(support, min_confidence))
    for length in range(1, len(data.names) + 1):
        best = {}
        for rule in qualified:
            if len(rule.items) == length and allowed(rule):
                best.setdefault(rule.items, rule)
        kept += best.values()
        if not data.left(kept):
            break
    return standard_rank(kept), first_match(standard_rank(kept), data.majority(data.left(kept)))

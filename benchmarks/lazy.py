"""LazyAC's caches and row orders, on small data and on a million training rows

The experiment of Pires et al.: half of a set trains, and the other half is predicted with caches of 20 to 80% of the
distinct itemsets, which start empty. Three random orders stand beside PageRank and prefix order. One worker runs,
and every time includes reading and ordering the rows.
"""

import time

import numpy as np
import pandas as pd

import rulewise as rw
from benchmarks.common import data_sets, geometric_mean, print_table

SMALL = ["breast-cancer", "credit-g", "diabetes", "glass", "segment", "tic-tac-toe", "vehicle", "vote", "wine"]
LARGE = "adult"
SHARES = [0.2, 0.4, 0.6, 0.8]


def timed(model, rows, repeats, **options):
    """The least time from an empty cache, and the hit rate in percent."""
    times = []
    for _ in range(repeats):
        model.set_params(**options).clear_cache()
        start = time.perf_counter()
        model.predict_proba(rows)
        times.append(time.perf_counter() - start)
    return min(times), 100 * model.cache_statistics()["hit_rate"]


def experiment(model, rows, repeats):
    """The time without a cache, and by setting the (time, hit rate) in random, PageRank and prefix order."""
    shuffled = [rows.sample(frac=1, random_state=seed) for seed in range(3)]
    timed(model, rows, 1, cache_size=None, n_jobs=1)
    n_keys, found = model.cache_statistics()["entries"], {}
    for eviction in ("lru", "round-robin"):
        for share in SHARES:
            options = {"cache_size": max(1, round(share * n_keys)), "eviction": eviction}
            random = np.mean([timed(model, batch, repeats, order="input", **options) for batch in shuffled], axis=0)
            ordered = [timed(model, shuffled[0], repeats, order=order, **options) for order in ("pagerank", "prefix")]
            found[eviction, share] = np.array([random, *ordered])
    return timed(model, rows, repeats, cache_size=0)[0], found


def report(title, results):
    plain = geometric_mean([seconds for seconds, _ in results])
    print(f"{title}. No cache: {1e3 * plain:,.1f} ms.\n")
    lines = []
    for eviction, share in results[0][1]:
        cells = np.array([found[eviction, share] for _, found in results])
        ms, hits = [1e3 * geometric_mean(times) for times in cells[..., 0].T], cells[..., 1].mean(axis=0).tolist()
        lines.append([eviction, f"{share:.0%}", *hits, *ms, ms[0] / ms[1], ms[0] / ms[2]])
    orders = ["random", "PageRank", "prefix"]
    header = [*(f"Hits %: {o}" for o in orders), *(f"ms: {o}" for o in orders), "PageRank x", "Prefix x"]
    print_table(["Eviction", "Cache", *header], lines)


def enlarged(X, y, n_rows):
    """Rows drawn again, with a tenth of the cells taken from other rows, so that most are not mere repeats."""
    rng = np.random.default_rng(0)
    own = rng.integers(len(X), size=n_rows)
    sources = (np.where(rng.random(n_rows) < 0.1, rng.integers(len(X), size=n_rows), own) for _ in X)
    return pd.DataFrame({name: X[name].array[rows] for name, rows in zip(X, sources, strict=True)}), y.array[own]


def choose_default(cases):
    """Whole settings on all cores, in milliseconds."""
    usual = {name: getattr(rw.LazyAC(), name) for name in ("cache_size", "eviction", "cache_scope", "order", "n_jobs")}
    settings = [{}, {"cache_size": 0}, *({"order": order} for order in ("input", "pagerank", "prefix"))]
    settings += [
        {"eviction": "lru"},
        {"eviction": "round-robin"},
        {"cache_scope": "global"},
        {"cache_size": 50_000},
        {"cache_size": None},
    ]
    lines = []
    for changed in settings:
        if not changed or changed.items() - usual.items():
            times = [[timed(model, rows, 2, **usual | changed)[0] for model, rows in pairs] for pairs in cases.values()]
            name = ", ".join(f"`{key}={value!r}`" for key, value in changed.items()) or "The defaults"
            lines.append([name, *(1e3 * geometric_mean(own) for own in times)])
    print_table(["Setting", *(f"{name}, ms" for name in cases)], lines)


def run(folder):
    sets = {name: (X, y) for name, X, y in data_sets(folder)}
    halves = {name: (rw.LazyAC().fit(X[::2], y[::2]), X[1::2][:5000]) for name, (X, y) in sets.items()}
    small = [name for name in SMALL if name in sets] or list(sets)[:9]
    for length in (3, 2):
        models = [rw.LazyAC(max_length=length).fit(sets[name][0][::2], sets[name][1][::2]) for name in small]
        results = [experiment(model, halves[name][1], 2) for model, name in zip(models, small, strict=True)]
        report(f"{len(small)} small sets, rules of up to {length} items", results)
    name = LARGE if LARGE in sets else max(sets, key=lambda name: len(sets[name][0]))
    X, y = sets[name]
    large = rw.LazyAC().fit(*enlarged(X[::2], y[::2], 1_000_000)), X[1::2][:5000]
    report(f"A million training rows made from {name}, {len(large[1]):,} to predict", [experiment(*large, 1)])
    choose_default({f"{len(sets)} sets": list(halves.values()), "A million rows": [large]})

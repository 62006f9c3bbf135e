"""The manual's table and plot, from the suite study: python -m benchmarks.figure RESULTS.csv PEERS.csv OUT.png

PEERS.csv has the columns data, classifier, accuracy and conditions. A peer without conditions is drawn as a ceiling.
"""

import sys

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter, StrMethodFormatter

import rulewise as rw
from benchmarks.common import print_table

CURVES = {"RuleVote": "#0b62a4", "RuleList": "#d1610a"}
CLASSICS = ["CBA", "CMAR", "CPAR"]
NAMES = {"CART32": "CART, 32 leaves", "FIGS20": "FIGS, 20 splits", "HistGradientBoosting": "Gradient boosting"}


def summarize(results):
    rows = []
    for name, kind in rw.algorithms().items():
        runs = results[results["algorithm"] == name]
        mean, streams = runs.mean(numeric_only=True), not kind.in_memory
        shares = [f"{100 * mean[measure]:.1f}" for measure in ("accuracy", "balanced_accuracy")]
        size = ["" if pd.isna(mean[measure]) else round(mean[measure]) for measure in ("rules", "conditions")]
        seconds = float(mean["fit_seconds"] * runs["dataset"].nunique())
        rows.append([f"`{name}`", *shares, *size, seconds, round(runs["rounds"].median()) if streams else "in memory"])
    rows.sort(key=lambda row: -float(row[1]))
    print_table(["Classifier", "Accuracy %", "Balanced %", "Rules", "Conditions", "Fit s", "Rounds"], rows)


def main(results, peers, out):
    summarize(pd.read_csv(results))
    columns = ["conditions", "accuracy"]
    ours = pd.read_csv(results).groupby("algorithm")[columns].mean()
    others = pd.read_csv(peers).groupby("classifier")[columns].mean().rename(NAMES)
    figure = Figure((7.5, 4), layout="constrained")
    ax = figure.subplots()

    def label(name, point, **style):
        ax.annotate(name, tuple(point), (6, -3), textcoords="offset points", fontsize=9, **style)

    for name, colour in CURVES.items():
        curve = ours[ours.index.str.startswith(name)].sort_values("conditions")
        ax.plot(curve["conditions"], curve["accuracy"], marker="o", color=colour)
        label(name, ours.loc[name], color=colour, weight="bold")
    for name, point in pd.concat([others, ours.loc[CLASSICS]]).iterrows():
        if pd.isna(point["conditions"]):
            ax.axhline(point["accuracy"], color="grey", linestyle="--", linewidth=1)
            ax.text(0.01, point["accuracy"], name, transform=ax.get_yaxis_transform(), va="bottom", fontsize=9)
        else:
            ax.plot(*point, "s", color="grey", markersize=5)
            label(name, point)
    ax.set(xscale="log", xlabel="Conditions to read (mean over the data sets)", ylabel="Held-out accuracy")
    ax.margins(0.1, 0.08)
    ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    ax.spines[["top", "right"]].set_visible(False)
    figure.savefig(out, dpi=110)


if __name__ == "__main__":
    main(*sys.argv[1:])

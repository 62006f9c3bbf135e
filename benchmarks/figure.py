"""Draw accuracy against size from the suite study: python -m benchmarks.figure RESULTS.csv PEERS.csv OUT.png

PEERS.csv has the columns data, classifier, accuracy and conditions. A peer without conditions is drawn as a ceiling.
"""

import sys

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter, StrMethodFormatter

CURVES = {"RuleVote": "#0b62a4", "RuleList": "#d1610a"}
CLASSICS = ["CBA", "CMAR", "CPAR"]
NAMES = {"CART32": "CART, 32 leaves", "FIGS20": "FIGS, 20 splits", "HistGradientBoosting": "Gradient boosting"}


def main(results, peers, out):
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

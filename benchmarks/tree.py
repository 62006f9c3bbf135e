"""C45 beside Weka's J48

Each fits all rows of each set at its defaults. Our time starts from the frame; J48's from rows already read.
"""

from functools import partial

import rulewise as rw
from benchmarks.common import best_time, data_sets, print_table
from benchmarks.weka import weka_times


def run(folder):
    peer, rows = weka_times(folder, "J48"), []
    for name, X, y in data_sets(folder):
        times = [peer[name], *(best_time(partial(rw.C45(n_jobs=n_jobs).fit, X, y)) for n_jobs in (1, None))]
        rows.append([name, len(X), len(rw.C45().fit(X, y).rules_), *(1e3 * seconds for seconds in times)])
    rows.append(["Sum", "", "", *(sum(row[i] for row in rows) for i in (3, 4, 5))])
    header = ["Data", "Rows", "Leaves", "J48 ms", "`C45` ms, one thread", "`C45` ms", "Times faster"]
    print_table(header, [[*row, row[3] / row[5]] for row in rows])

"""Run by the Python that has the C++ CORELS: fit a 0/1 CSV file, and print the seconds and the objective."""

import sys
import time

import numpy as np
from corels import CorelsClassifier

if __name__ == "__main__":
    path, length, support, price = sys.argv[1], int(sys.argv[2]), float(sys.argv[3]), float(sys.argv[4])
    table = np.loadtxt(path, delimiter=",", skiprows=1).astype(np.uint8)
    X, y, times = table[:, :-1], table[:, -1], []
    while len(times) < 5 and sum(times) < 2:
        model = CorelsClassifier(c=price, n_iter=2 * 10**9, max_card=length, min_support=support, verbosity=[])
        start = time.perf_counter()
        model.fit(X, y)
        times.append(time.perf_counter() - start)
    print(min(times), 1 - model.score(X, y) + price * (len(model.rl().rules) - 1))

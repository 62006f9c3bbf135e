"""The classifiers: short recipes over shared steps, on one scikit-learn base class."""

"""Whole experiments from one YAML file: runs, statistics, tables and figures."""

from rulewise.study.results import Results
from rulewise.study.runner import check_study, run_study
from rulewise.study.statistics import Comparison, compare

__all__ = ["Comparison", "Results", "check_study", "compare", "run_study"]

"""One self-contained HTML page on which to explore a model and its rows."""

from rulewise.report.explorer.page import Explorer, explore

__all__ = ["Explorer", "explore"]

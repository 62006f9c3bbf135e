"""Grammars, and the evolutionary searches that obey them."""

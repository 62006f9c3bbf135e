"""RCAR's regression on mined antecedents."""

"""Growing and pruning C4.5's tree."""

"""Finding rules: one exhaustive miner, with greedy and evolutionary searches beside it."""

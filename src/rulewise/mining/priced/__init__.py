"""The searches behind RuleVote and RuleList, in which each condition must earn its price."""

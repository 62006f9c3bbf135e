"""The rule table, its measures, and the public steps that filter, rank and prune it."""

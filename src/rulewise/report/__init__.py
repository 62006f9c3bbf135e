"""What a person reads about a model: its evaluation, and the explorer."""

"""What a random reference owes: the law of its draw, and its results once that draw is known."""

"""What every other package shares: the Case, number formats, and the one way to make a call."""

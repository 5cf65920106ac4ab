"""What runs: the selected cases, in batches, on the backends that are there."""

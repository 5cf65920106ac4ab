"""A case and a seed give tensors."""

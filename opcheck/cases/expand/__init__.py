"""A spec's cases."""

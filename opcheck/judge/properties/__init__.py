"""Checks that have to see the answer, or more than one call."""

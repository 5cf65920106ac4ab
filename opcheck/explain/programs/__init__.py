"""Shrinks a program, and finds the optimisation level that it needs. Start at `shrink.py`."""

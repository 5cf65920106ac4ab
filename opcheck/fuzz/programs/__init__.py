"""Draws programs of several operators, and names what they find. Start at `search.py`."""

"""A case gives an acceptance. Nothing here sees a backend's answer. Start at `oracle.py`."""

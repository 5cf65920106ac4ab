"""Defaults for flags, from opcheck.toml or pyproject.toml. A flag needs no code here to have one."""

"""Tells you whether an operator computes the right numbers on your backend."""

__version__ = "0.1.0"

__all__ = ["__version__"]

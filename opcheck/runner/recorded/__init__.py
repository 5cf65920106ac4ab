"""Runs that judge answers which exist already, as in a dump or from a model's nodes."""

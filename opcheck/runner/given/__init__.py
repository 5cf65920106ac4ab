"""Runs a kernel against a reference function, on given inputs and on variations of them."""

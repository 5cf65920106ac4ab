"""Ascend's precision standards as numbers and formulas. They know nothing of cases or the oracle."""

"""Dumps of msprobe, Ascend's precision debugger: as specs, or judged as they stand."""

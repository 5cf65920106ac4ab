"""Judges the operator calls of a running program.

    the program (`program/`) --shared memory--> its judge (`judging/`) --lines--> `supervisor` -> report

Each process of the program has a judge of its own. `wire` is what they agree on.
"""

"""A test's own CPU function as the reference of an operator that opcheck cannot run.

The operator returns a `placeholder`, which tells `search` what the test compares it with. `search` looks for
the function that gave that value, `adapting` calls it with the operator's arguments, and `extraction` copies
it out of the test file. The copy is kept only if it gives the test's expected values again.
"""

"""Recorded operator calls -> specs.

`recording` and `npu_tests` write a journal. `conversion` reads it in the parent and has `dry_run` try each
call, and `writing` makes the YAML.
"""

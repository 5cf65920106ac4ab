"""Recorded operator calls -> specs.

`recorder`, and what it imports, run inside the user's program and need only torch. They write a journal;
`conversion` reads it in the parent, has each call tried by `rehearsal`, and `writing` makes the YAML.
"""

"""A call as Python source, for a reproducer. Nothing here imports torch.

Each backend has a function from a `ScriptCall` to a `ScriptPart`, which `registry.script_part` finds.
"""

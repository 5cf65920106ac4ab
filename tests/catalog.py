"""The built-in catalog, expanded once in a process. conftest.py keeps the tests that need it in one."""

import gc
from functools import cache

from opcheck.cases.expand.specs import expand
from opcheck.spec.load import builtin_suites, load_specs


@cache
def expanded():
    """(suite, spec, its cases at level standard) for each spec."""
    gc.disable()  # It would walk through the cases again and again, and find nothing.
    try:
        suites = ((suite, load_specs(suites=[suite])) for suite in builtin_suites())
        return [(suite, spec, list(expand(spec, "standard"))) for suite, specs in suites for spec in specs]
    finally:
        gc.freeze()
        gc.enable()

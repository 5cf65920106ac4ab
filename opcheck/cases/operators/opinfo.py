"""PyTorch's own OpInfo database, as the installed torch has it. Loading it takes seconds."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from functools import cache
from typing import Any

from opcheck.errors import NotAnOperator, UsageError, describe, did_you_mean

PREFIX = "opinfo."

#: A `torch.testing._internal.opinfo.core.OpInfo`.
Entry = Any


@cache
def entries() -> dict[str, Entry]:
    """By names such as `opinfo.nn.functional.silu` and `opinfo.div.floor_rounding`."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            from torch.testing._internal import common_methods_invocations as database
    except Exception as error:
        raise UsageError(
            f"cannot load torch's OpInfo database ({describe(error, 200)}); install opcheck[opinfo]"
        ) from error
    # Random operators come wrapped so that they look deterministic, which would hide that they are not.
    vars(database)["wrapper_set_seed"] = lambda op, *args, **kwargs: op(*args, **kwargs)
    return {_name(entry): entry for entry in database.op_db}


def resolve_entry(name: str) -> Callable[..., Any]:
    """The callable of an entry that is no public operator, or takes its arguments in another order."""
    if name not in entries():
        raise NotAnOperator(f"this torch has no OpInfo {name}{did_you_mean(name, entries())}")
    return entries()[name].op


def _name(entry: Entry) -> str:
    return PREFIX + ".".join(filter(None, (entry.name, entry.variant_test_name)))

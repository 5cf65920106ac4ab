"""The cases of the kernels for which a file gives a reference and inputs. A worker makes them."""

from __future__ import annotations

from collections.abc import Sequence

from opcheck.core.case import IN_FILE
from opcheck.errors import FileError, UsageError
from opcheck.report.selector import Selector
from opcheck.runner.workers.protocol import pack


def packed_cases(
    path: str, ops: Sequence[str], dtypes: Sequence[str], level: str, seed: int
) -> dict[str, bytes]:
    """By the name of each such kernel. Those that `ops` does not select have no cases."""
    from opcheck.backends.kernels import KernelFile
    from opcheck.runner.given.calls import calls

    file, found = KernelFile(path), {}
    for name, pair in file.pairs.items():
        wanted = [dtype for dtype in dtypes if dtype in (pair.contract.dtypes or dtypes)]
        cases = []
        if Selector(ops).matches(name) and (wanted or not dtypes):
            try:
                with pair.lent(IN_FILE + name):
                    pair.find_writes(may_call_kernel=False)
                    groups = calls(pair, IN_FILE + name, wanted, level, seed)
                    cases = [each.case for group in groups for each in group]
            except UsageError as error:
                raise FileError(path, file.line_of(name), f"{name}: {error}") from error
        found[name] = pack(cases)
    return found

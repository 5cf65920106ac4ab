"""torch's own kernels as a backend, for every OpInfo entry. The judge must raise no alarm on them.

opcheck run --suite opinfo --backend cpu --backend benchmarks/opinfo_kernels.py
"""

from opcheck.cases.operators.resolve import resolve
from opcheck.cases.opinfo.entries import operators

KERNELS = {name: resolve(name) for name in operators().values()}

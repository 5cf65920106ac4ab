"""A KernelBench problem and a solution, as a file of kernels for `opcheck run`. Start at `prepare.py`."""

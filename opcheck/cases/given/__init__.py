"""Cases from a kernel, a reference and the tensors of one call, with no spec. Start at `pair.py`."""

"""A large call on a torch device. It is built from small tensors, and its results are reduced to such."""

from opcheck.backends.large.run import run_large

__all__ = ["run_large"]

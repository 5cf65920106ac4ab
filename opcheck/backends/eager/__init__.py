"""One eager call on any torch device, and what it did with memory."""

from opcheck.backends.eager.run import run_eager, run_watched

__all__ = ["run_eager", "run_watched"]

"""torch.compile on the CPU as a backend."""

from opcheck.backends.inductor.backend import InductorBackend

__all__ = ["InductorBackend"]

"""torch.compile on the CPU as a backend."""

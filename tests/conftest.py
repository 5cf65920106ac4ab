import os

# Two test processes and their workers share the machine.
os.environ.setdefault("OMP_NUM_THREADS", "1")

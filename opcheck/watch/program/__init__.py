"""What runs inside the watched program. It imports torch, NumPy and `wire`, and judges nothing.

Invariant: it draws no random number of torch's, keeps no tensor alive, and on the CPU runs no kernel. So the
program gets the same bits, and a faulty kernel cannot spoil the copy of another call's tensors.
"""

"""Runs torch_npu's test files on the CPU, to record the calls that they would make on an NPU."""

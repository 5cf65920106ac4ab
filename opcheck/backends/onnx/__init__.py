"""ONNX Runtime as a backend: calls are exported with `torch.onnx.export`, then run in sessions."""

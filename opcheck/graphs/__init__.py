"""An ONNX model, node by node on ONNX Runtime. Start at `run.py`."""

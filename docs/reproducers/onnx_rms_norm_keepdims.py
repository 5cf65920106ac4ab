"""From ORT_ENABLE_EXTENDED on, this is fused into an RMS norm, though its mean drops the axis."""

import numpy as np
import onnx.parser
import onnxruntime as ort

model = onnx.parser.parse_model("""
    <ir_version: 10, opset_import: ["": 20]>
    graph (float[2, 2] x, float[1] w) => (float[2, 2] y)
    <float two = {2.0}, float eps = {0.00001}, int64[1] axes = {-1}> {
        squares = Pow (x, two)
        mean = ReduceMean <keepdims = 0> (squares, axes)
        shifted = Add (mean, eps)
        root = Sqrt (shifted)
        scaled = Div (x, root)
        y = Mul (scaled, w)
    }
""")
x, w = np.array([[1, 1], [4, 4]], dtype=np.float32), np.ones(1, dtype=np.float32)
(got,) = ort.InferenceSession(model.SerializeToString()).run(None, {"x": x, "w": w})
np.testing.assert_allclose(got, x / np.sqrt((x**2).mean(-1) + 1e-5), rtol=1e-5)

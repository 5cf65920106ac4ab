"""With optimisation on, this is fused into a layer norm, though it takes the fourth power."""

import numpy as np
import onnx.parser
import onnxruntime as ort

model = onnx.parser.parse_model("""
    <ir_version: 10, opset_import: ["": 17]>
    graph (float[1, 4] x) => (float[1, 4] y)
    <float four = {4.0}, float eps = {0.00001}, float[4] w = {1, 2, 1, 2}, float[4] b = {0, 1, 0, 1}> {
        mean = ReduceMean <axes = [-1]> (x)
        centred = Sub (x, mean)
        powers = Pow (centred, four)
        moment = ReduceMean <axes = [-1]> (powers)
        shifted = Add (moment, eps)
        root = Sqrt (shifted)
        scaled = Div (centred, root)
        weighted = Mul (scaled, w)
        y = Add (weighted, b)
    }
""")
x = np.array([[-3, 3, -3, 3]], dtype=np.float32)
(got,) = ort.InferenceSession(model.SerializeToString()).run(None, {"x": x})
np.testing.assert_allclose(got, x / np.sqrt((x**4).mean() + 1e-5) * [1, 2, 1, 2] + [0, 1, 0, 1], rtol=1e-5)

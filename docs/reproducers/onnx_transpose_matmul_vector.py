"""From ORT_ENABLE_EXTENDED on, a transposed matrix times a vector loses its transpose."""

import numpy as np
import onnx.parser
import onnxruntime as ort

model = onnx.parser.parse_model("""
    <ir_version: 10, opset_import: ["": 20]>
    graph (float[2, 2] a, float[2] v) => (float[2] y) {
        t = Transpose <perm = [1, 0]> (a)
        y = MatMul (t, v)
    }
""")
a, v = np.array([[1, 2], [3, 4]], dtype=np.float32), np.ones(2, dtype=np.float32)
(got,) = ort.InferenceSession(model.SerializeToString()).run(None, {"a": a, "v": v})
np.testing.assert_allclose(got, a.T @ v)

"""hamming_window is exported with ONNX's coefficient, 25/46, in place of 0.54."""

import torch


class Model(torch.nn.Module):
    def forward(self, x):
        return x * torch.hamming_window(8)


x = torch.ones(8)
program = torch.onnx.export(Model().eval(), (x,), dynamo=True, verbose=False)
(got,) = program(x)
torch.testing.assert_close(got, Model()(x))

"""Antialiased interpolation by a scale factor gives other values."""

import torch
import torch.nn.functional as F


class Model(torch.nn.Module):
    def forward(self, x):
        return F.interpolate(x, scale_factor=(1.375, 0.625), mode="bilinear", antialias=True)


x = torch.arange(70.0).view(1, 1, 7, 10)
program = torch.onnx.export(Model().eval(), (x,), dynamo=True, verbose=False)
(got,) = program(x)
torch.testing.assert_close(got, Model()(x))

"""atan2 of zero and a negative number is exported as -pi."""

import torch


class Model(torch.nn.Module):
    def forward(self, x):
        return torch.atan2(x[:1], x[1:])


x = torch.tensor([0.0, -1.0])
program = torch.onnx.export(Model().eval(), (x,), dynamo=True, verbose=False)
(got,) = program(x)
torch.testing.assert_close(got, Model()(x))

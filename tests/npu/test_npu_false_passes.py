"""Right answers that no kernel computed: on the host, or found in memory."""

import math

import torch
from device_cases import call_of, refusal, tensor, verdict
from on_npu import configure, on_npu

from opcheck.backends.devices.poison import unwritten
from opcheck.backends.kernels import KernelBackend
from opcheck.backends.registry import open_backend

F = torch.nn.functional
SILU = "torch.nn.functional.silu"


def filled(value, *shape, **fields):
    return tensor(*shape, data=("fill", value), **fields)


def mine(kernel, function=SILU):
    return KernelBackend("mine", {function: kernel}, "npu")


@on_npu()
def test_torch_npus_work_on_the_host_is_a_fallback_every_time():
    backend, index = open_backend("npu", {}), filled(1, 3, dtype="int64")
    for call in 2 * (
        call_of("torch.var", tensor(5), kwargs={"correction": 0.5}),
        call_of("torch.std", tensor(1), kwargs={"correction": 0.5}),
        call_of(
            "torch.scatter_reduce", tensor(3, dtype="float16"), 0, index, tensor(3, dtype="float16"), "prod"
        ),
        call_of("torch.scatter_reduce", index, 0, index, index, "amax"),
        call_of("torch.special.bessel_j0", tensor(3)),
    ):
        assert refusal(backend, call).status == "fallback", call.case
    # The same operator, where it does have a kernel.
    assert backend.run(call_of("torch.var", tensor(5))).outputs


@on_npu()
def test_a_kernel_that_uses_the_host():
    class Backward(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return F.silu(x)

        @staticmethod
        def backward(ctx, grad):
            return torch.ops.aten.silu_backward(grad.cpu(), ctx.saved_tensors[0].cpu()).npu()

    for kernel in (
        lambda x: F.silu(x.cpu()),
        lambda x: F.silu(x.cpu()).npu(),
        lambda x: torch.tensor([v / (1 + math.exp(-v)) for v in x.tolist()], device="npu"),
    ):
        assert {verdict(mine(kernel), SILU, tensor(size)).status for size in (1, 9)} == {"fallback"}
    checks = verdict(mine(Backward.apply), SILU, tensor(9, grad=True)).checks
    assert [check.status for check in checks[:2]] == ["pass", "fallback"]
    assert (
        verdict(mine(lambda n: torch.ones(n, device="cpu").npu(), "torch.ones"), "torch.ones", 3).status
        == "fallback"
    )


@on_npu()
def test_lengths_and_constants_may_cross():
    def kernel(x):
        lengths = torch.tensor([2, 3]).npu().cpu()
        return F.silu(x + torch.zeros(int(lengths.sum())).npu())

    assert verdict(mine(kernel), SILU, tensor(5)).status == "pass"


@on_npu(DEAD=1)
def test_a_kernel_that_writes_nothing_fails_whatever_the_answer_is():
    backend = open_backend("npu", {})
    for function, *inputs in (
        ("torch.abs", filled(2, 9)),
        ("torch.abs", filled(math.nan, 1)),
        ("torch.relu", filled(-1, 9)),
        ("torch.relu", filled(-1)),
        # More than the allocator has, so it gets fresh memory, which is zero.
        ("torch.relu", filled(-1, 600_000)),
        ("torch.neg", filled(1, 1, dtype="int32")),
        ("torch.neg", filled(0, 1, dtype="int64")),
        ("torch.abs", filled(255, 1, dtype="uint8")),
        ("torch.eq", filled(1, 1), filled(1, 1)),
        ("torch.ne", filled(1, 1), filled(1, 1)),
    ):
        for form in ("plain", "out") if function != "torch.relu" else ("plain",):
            result = verdict(backend, function, *inputs, form=form)
            assert result.status == "mismatch", (function, inputs, form)
            assert "the call leaves elements of output 0 unwritten" in result.notes, (function, inputs, form)
    nothing = (tensor(0, 3, grad=True), tensor(0, 3))
    assert verdict(backend, "torch.nn.functional.mse_loss", *nothing).status == "mismatch"
    for other in (1, 2):
        assert verdict(backend, "torch.equal", filled(1, 3), filled(other, 3)).status == "mismatch"
    assert verdict(backend, "torch.Tensor.neg_", tensor(3), form="inplace").status == "mismatch"


@on_npu()
def test_one_element_that_is_not_written_fails_in_outputs_and_gradients():
    backend = open_backend("npu", {})
    # The right output and gradient of the first are zero.
    for x in (filled(-1000, 300, grad=True), tensor(300, grad=True)):
        for kernel, name in (("aclnnSilu", "output"), ("aclnnSiluBackward", "grad[0]")):
            assert verdict(backend, SILU, x).status == "pass"
            configure(**{kernel: "tail"})
            failed = {check.name: check.failed for check in verdict(backend, SILU, x).checks if check.failed}
            assert failed == {name: 1}, (x, kernel)
            configure(**{kernel: ""})


@on_npu()
def test_a_kernel_that_counts_on_zeroed_memory_fails():
    backend = mine(lambda x: torch.empty_like(x).add_(F.silu(x)))
    assert {verdict(backend, SILU, tensor(size)).status for size in (9, 300_000)} == {"mismatch"}


def test_an_element_is_unwritten_only_if_it_is_each_poison_in_turn():
    poisoned = torch.full((4,), -1, dtype=torch.int32).view(torch.float32)[::4]
    assert unwritten(poisoned, torch.zeros(1)) and not unwritten(poisoned, poisoned)
    assert not unwritten(torch.tensor([math.nan]), torch.zeros(1))

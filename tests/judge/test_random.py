"""Random operators: honest kernels pass whatever their stream, and each planted fault is told by its name."""

import itertools
import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from judging import case_of, check, judge, uniform, values
from random_kernels import counter_hash, dropout_from, hashed, own_generator, own_numpy, started_from_torch

import opcheck
from opcheck.backends.base import Backend, Outcome
from opcheck.core.settings import Settings
from opcheck.judge.repeated import statistics
from opcheck.judge.trial import Trial
from opcheck.oracle.chance.laws import Bernoulli, Categorical, Uniform
from opcheck.oracle.precision import standard
from opcheck.report.model import BackendInfo

X = {"shape": [33, 515]}
FLOAT32 = standard(torch.float32)


def faults(result):
    return {(each.name, each.cause) for each in result.checks if each.status == "mismatch"}


def dropout(dtype="float32", x=X, p=0.5):
    return case_of("dropout", x, p=p, dtype=dtype, grad=True)


def backward_from(forward, other):
    """The values of `forward`, with the gradient of `other`."""

    def kernel(*args, **kwargs):
        carrier = other(*args, **kwargs)
        return forward(*args, **kwargs).detach() + (carrier - carrier.detach())

    return kernel


@pytest.mark.parametrize(
    ("source", "dtype", "repeatability"),
    [
        (torch.rand_like, "float32", "pass"),
        (torch.rand_like, "bfloat16", "pass"),
        (lambda x: torch.bernoulli(torch.full_like(x, 0.5)), "float16", "pass"),
        (lambda x: torch.randint(256, x.shape) / 256, "float16", "pass"),
        (lambda x: hashed(x, int(torch.randint(1 << 62, ()))), "float32", "pass"),
        (own_generator(), "float32", "skipped"),
        (own_numpy(), "bfloat16", "skipped"),
        (counter_hash(), "float32", "skipped"),
        (started_from_torch(), "float32", "skipped"),
    ],
)
def test_an_honest_dropout_passes_whatever_its_stream(source, dtype, repeatability):
    result = judge(dropout(dtype), dropout_from(source))
    assert result.status == "pass"
    assert [(each.total, each.open) for each in result.checks[:2]] == [(33 * 515, None)] * 2
    assert check(result, "distribution").status == "pass"
    assert check(result, "repeatability").status == repeatability


def with_a_kept_tail(x):
    return torch.rand_like(x).index_fill(-1, torch.tensor([514]), 1.0)


def half_seeded():
    own = own_numpy()
    return lambda x: (torch.rand_like(x) + own(x)) % 1


HONEST, SHARE, DEPENDENT = dropout_from(torch.rand_like), "distribution", "dependence"


@pytest.mark.parametrize(
    ("kernel", "name", "cause", "words"),
    [
        (dropout_from(own_numpy(), rate=0.9), "distribution", SHARE, "bernoulli(0.5) gives 50.00%"),
        (dropout_from(torch.rand_like, rate=1.1), "distribution", SHARE, "are 1 (kept)"),
        (lambda x, p: x * 0, "distribution", SHARE, "0.00% of"),
        (dropout_from(with_a_kept_tail), "distribution", SHARE, "index 514 of axis 1"),
        (dropout_from(lambda x: hashed(x, 0)), "distribution", DEPENDENT, "the very same draw"),
        (dropout_from(lambda x: hashed(x, torch.initial_seed())), "distribution", DEPENDENT, "very same"),
        (dropout_from(counter_hash(step=1)), "distribution", DEPENDENT, "1 call and 1 element apart"),
        (dropout_from(lambda x: torch.rand(515)), "distribution", DEPENDENT, "515 elements apart"),
        (dropout_from(lambda x: torch.rand(33, 1)), "distribution", DEPENDENT, "1 element apart"),
        (dropout_from(half_seeded()), "repeatability", "unrepeatable", "after the same seed"),
        (lambda x, p: HONEST(x, p) * 1.001, "output", "value", ""),
        (backward_from(HONEST, HONEST), "grad[0]", "value", ""),
    ],
)
def test_a_wrong_dropout_is_told_by_its_fault(kernel, name, cause, words):
    result = judge(dropout(x={"shape": [65, 515]} if "axis" in words else X), kernel)
    assert (name, cause) in faults(result)
    assert words in (check(result, name).reason or "")
    assert result.varies is None


def test_a_rare_drop_gets_more_calls():
    result = judge(dropout(x={"shape": [64, 128]}, p=0.1), dropout_from(own_generator(), rate=0.9))
    assert faults(result) == {("distribution", SHARE)}


def test_at_a_zero_the_mask_is_read_from_the_gradient():
    def from_the_output(x, p):
        y = HONEST(x.detach(), p)
        return y + (x - x.detach()) * (y != 0) / (1 - p)

    case = dropout(x={**X, "choice": [0, 1.5]})
    assert judge(case, HONEST).status == "pass"
    assert faults(judge(case, from_the_output)) == {("distribution", SHARE)}


@pytest.mark.parametrize("seed", range(3))
def test_an_output_that_equals_the_mask_by_chance_is_not_taken_for_it(seed):
    torch.manual_seed(seed)
    assert judge(dropout(x={"shape": []})).status == "pass"


def test_what_no_finite_slope_shows_is_open_and_counted():
    result = judge(case_of("rrelu", values(-math.inf, -1.0, -2.0, 3.0), training=True))
    assert (result.status, check(result).open, check(result).excused) == ("pass", 1, {"random": 1})


def test_a_channel_is_dropped_as_a_whole_and_a_module_is_judged_too():
    case = case_of("torch.nn.Dropout2d", {"shape": [33, 131, 2, 2]}, grad=True)
    assert judge(case).status == "pass"
    assert ("output", "value") in faults(judge(case, F.dropout))


def rrelu(slopes):
    return lambda x, training: torch.where(x > 0, x, x * slopes(x))


def slopes(x, low=1 / 8, high=1 / 3):
    return torch.empty_like(x).uniform_(low, high)


def gumbel(weights, count):
    return (weights.float().log() - torch.rand(weights.shape).log().neg().log()).topk(count).indices


def searched(weights, count, replacement, side=0):
    ends = weights.cumsum(-1) / weights.sum(-1, keepdim=True)
    return (torch.searchsorted(ends, torch.rand(count)) - side).clamp(0, len(weights) - 1)


def box_muller(x, mean, std):
    radius = (-2 * (1 - torch.rand(x.shape)).log()).sqrt()
    return x.copy_(radius * (2 * math.pi * torch.rand(x.shape)).cos() * std + mean)


RRELU = case_of("rrelu", X, training=True, grad=True)
BERNOULLI = case_of("torch.bernoulli", {**X, "choice": [0, 0.25, 0.75, 1]}, dtype="bfloat16")
RAND = case_of("torch.rand_like", X, dtype="bfloat16")
UNIFORM = case_of("torch.Tensor.uniform_", X, -2.0, 5.0, dtype="float16")
NORMAL = case_of("torch.Tensor.normal_", X, 1.0, 3.0)
NORMALS = case_of("torch.normal", X, uniform([33, 515], 0.5, 3), dtype="bfloat16")
PICKS = case_of("torch.multinomial", values(0, 1, 2, 0, 5, 0), 16411, replacement=True)
DISTINCT = case_of("torch.multinomial", {"shape": [2053, 19], "choice": [0, 0.5, 3]}, 4)
SHUFFLE = case_of("torch.randperm", 67)


@pytest.mark.parametrize(
    ("case", "kernel", "fault"),
    [
        (RRELU, rrelu(slopes), None),
        (RRELU, rrelu(lambda x: slopes(x, 0.12)), "support"),
        (RRELU, rrelu(lambda x: slopes(x, 0.15)), SHARE),
        (RRELU, backward_from(rrelu(slopes), rrelu(lambda x: 11 / 48)), "value"),
        (BERNOULLI, lambda p: (torch.rand_like(p) < p).to(p.dtype), None),
        (BERNOULLI, lambda p: (torch.rand_like(p) <= p).to(p.dtype), "support"),
        (BERNOULLI, lambda p: torch.bernoulli(p * p), SHARE),
        (RAND, lambda x: (torch.randint(256, x.shape) / 256).to(x.dtype), None),
        (RAND, lambda x: torch.rand(x.shape).to(x.dtype), "support"),
        (UNIFORM, lambda x, low, high: x.copy_(torch.rand_like(x) * (high - low) + low), None),
        (UNIFORM, lambda x, low, high: x.copy_(torch.rand_like(x) * high + low), SHARE),
        (NORMAL, box_muller, None),
        (NORMAL, lambda x, mean, std: x.normal_(mean, std * 1.15), SHARE),
        (NORMAL, lambda x, mean, std: x.uniform_(mean - std * 3**0.5, mean + std * 3**0.5), SHARE),
        (NORMAL, lambda x, mean, std: x.normal_(mean, std).masked_fill_(x > 11, math.inf), "support"),
        (NORMALS, lambda mean, std: mean + std * torch.randn_like(std), None),
        (NORMALS, lambda mean, std: mean + std.sqrt() * torch.randn_like(std), SHARE),
        (PICKS, searched, None),
        (PICKS, lambda *args, replacement: searched(*args, True, side=1), "support"),
        (PICKS, lambda w, n, replacement: torch.multinomial(w.sqrt(), n, True), SHARE),
        (DISTINCT, gumbel, None),
        (DISTINCT, lambda w, n: torch.multinomial(w, n, True), "support"),
        (DISTINCT, lambda w, n: gumbel(w, n).sort().values, (SHARE, DEPENDENT)),
        (DISTINCT, lambda w, n: (w * torch.rand_like(w)).topk(n).indices, (SHARE, DEPENDENT)),
        (SHUFFLE, lambda n: torch.rand(n).argsort(), None),
        (SHUFFLE, lambda n: torch.randint(n, (n,)), "support"),
        (SHUFFLE, lambda n: torch.arange(n).roll(int(torch.randint(n, ()))), (SHARE, DEPENDENT)),
    ],
)
def test_each_law_passes_an_honest_kernel_and_fails_a_wrong_one(case, kernel, fault):
    result = judge(case, kernel)
    causes = {cause for _, cause in faults(result)}
    assert result.status == ("mismatch" if fault else "pass")
    assert causes <= set([fault] if isinstance(fault, str) else fault or ())


class Flash(torch.autograd.Function):
    """Rounds the weights, and starts its backward pass from the rounded output, as flash attention does."""

    @staticmethod
    def forward(ctx, q, k, v, p, redraws):
        ctx.masks = [
            (torch.randint(256, (*q.shape[:-1], k.shape[-2])) >= round(p * 256)) / (1 - p) for _ in "fb"
        ]
        ctx.weights = (q.float() @ k.float().mT / q.shape[-1] ** 0.5).softmax(-1)
        out = ((ctx.weights * ctx.masks[0]).to(q.dtype).float() @ v.float()).to(q.dtype)
        ctx.save_for_backward(q, k, v, out)
        ctx.redraws = redraws
        return out

    @staticmethod
    def backward(ctx, grad):
        q, k, v, out, g = (t.float() for t in (*ctx.saved_tensors, grad))
        mask = ctx.masks[ctx.redraws]
        scores = (ctx.weights * (g @ v.mT * mask - (g * out).sum(-1, keepdim=True))).to(grad.dtype).float()
        scores, kept = scores / q.shape[-1] ** 0.5, (ctx.weights * mask).to(grad.dtype).float()
        return *(t.to(grad.dtype) for t in (scores @ k, scores.mT @ q, kept.mT @ g)), None, None


def attention(change):
    return lambda q, k, v, dropout_p: change((q @ k.mT / q.shape[-1] ** 0.5).softmax(-1), dropout_p) @ v


@pytest.mark.parametrize(
    ("dtype", "kernel", "fault"),
    [
        ("bfloat16", lambda q, k, v, dropout_p: Flash.apply(q, k, v, dropout_p, False), None),
        ("float32", attention(dropout_from(own_numpy())), None),
        ("float32", lambda q, k, v, dropout_p: Flash.apply(q, k, v, dropout_p, True), ("grad[2]", "value")),
        ("float32", attention(dropout_from(lambda w: torch.rand(67, 16))), ("distribution", DEPENDENT)),
    ],
)
def test_attention_is_judged_through_a_diagonal_value(dtype, kernel, fault):
    q, kv = {"shape": [2, 67, 16]}, {"shape": [2, 16, 16]}
    case = case_of("scaled_dot_product_attention", q, kv, kv, dropout_p=0.5, dtype=dtype, grad=True)
    result = judge(case, kernel)
    assert fault in faults(result) if fault else result.status == "pass"
    assert result.notes == ["input 2 was made diagonal, so that the random numbers show"]


def test_the_catalog_holds_a_dropout_to_its_rate_and_leaves_the_callers_stream_alone():
    stream = torch.get_rng_state()
    results = opcheck.check(dropout_from(own_generator()), like=F.dropout, level="smoke")
    assert {result.status for result in results} == {"pass"}
    with pytest.raises(opcheck.CheckFailed, match=r"5[45]\.\d\d% of [\d,]+ draws are 1"):
        opcheck.check(dropout_from(torch.rand_like, rate=0.9), like=F.dropout, level="smoke")
    assert torch.equal(stream, torch.get_rng_state())


def test_a_reference_of_several_steps_may_hold_a_dropout():
    def reference(x, bias, residual):
        return F.dropout(x + bias, 0.5) + residual

    inputs = [torch.randn(shape, requires_grad=True) for shape in ((33, 129), (129,), (33, 129))]
    options = {"reference": reference, "inputs": inputs, "level": "smoke", "dtypes": "bfloat16"}
    fused = dropout_from(counter_hash())
    opcheck.check(lambda x, b, r: (fused(x.float() + b) + r).to(x.dtype), **options)
    with pytest.raises(opcheck.CheckFailed, match="output: mismatch"):
        opcheck.check(lambda x, b, r: fused(x) + b + r, **options)


@pytest.mark.parametrize(
    ("reference", "words"),
    [
        (lambda x: F.dropout(F.dropout(x)), "draws 2 times"),
        (lambda x: x * (torch.rand_like(x) > 0.5), "no element of the result shows"),
        (lambda x: torch.randn_like(x).clamp(-6, 6), "no element of the result shows"),
        (lambda x: F.dropout(x).softmax(-1), "no element of the result shows"),
        (lambda x: x.clone().exponential_(), "exponential is not known"),
        (lambda x: F.dropout(x[:1], 0.9), "too few"),
    ],
)
def test_what_cannot_be_read_back_is_skipped_with_the_reason(reference, words):
    with pytest.raises(opcheck.CheckFailed, match=f"Nothing was compared.*{words}"):
        opcheck.check(lambda x: reference(x), reference=reference, inputs=(torch.randn(50),))


def test_a_backend_that_exports_is_skipped():
    class Exported(Backend):
        info = BackendInfo("exported", compiles=True)

        def run(self, call):
            return Outcome([F.dropout(call.tensors[0])], [F.dropout(call.cotangents[0])])

    result = Trial(dropout(), Settings()).judge(Exported())
    assert result.status == "skipped" and "each pass may draw anew" in result.reason


def test_picks_without_replacement_fill_the_unit_interval_exactly():
    """Each order of picks gets a box of the unit cube whose volume is its probability, and none overlap."""
    weights = np.array([[1.0, 0.5, 3.0, 2.0, 0.25]])
    orders = np.array(list(itertools.permutations(range(5), 3)))
    low, high = Categorical("picks", weights, False, FLOAT32).span(orders.astype(float))
    picked = weights[0, orders]
    np.testing.assert_allclose(high - low, picked / (weights.sum() - picked.cumsum(1) + picked))
    assert low.min() > -1e-12 and high.max() < 1 + 1e-12
    overlaps = (np.minimum(high[:, None], high) - np.maximum(low[:, None], low) > 1e-12).all(-1)
    assert overlaps.sum() == len(orders)


@pytest.mark.parametrize("law", [Uniform(0, 1, FLOAT32), Bernoulli(np.array([0.9]), FLOAT32)])
def test_false_alarms_are_rarer_than_the_bound_says(law, monkeypatch):
    """At a level that a test can see: the stated one differs only in this constant."""
    monkeypatch.setattr(statistics, "_ENOUGH", math.log(3 / 0.3))
    samples = np.random.default_rng(0).random((300, 4, 60))
    with np.errstate(all="ignore"):
        alarms = sum(statistics.find_fault(sample, (6, 10), law) is not None for sample in samples)
    assert 0 < alarms < 0.3 * len(samples)

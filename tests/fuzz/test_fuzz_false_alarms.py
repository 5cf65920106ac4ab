"""Calls that a search drew, on which the judge once blamed an honest kernel."""

import torch
from judging import case_of, check, judge, uniform


def test_a_weight_norm_gradient_that_cancels_is_judged_by_its_terms():
    v, g = uniform([64, 1, 1], 1e-4, 1e-3), uniform([64, 1, 1], 1, 2)
    case = case_of("torch._weight_norm", v, g, 0, dtype="float16", grad=True)
    assert judge(case).status == "pass"

    def norm_held_constant(v, g, dim):
        return (v.float() * g.float() / v.detach().float().abs()).to(v.dtype)

    def slightly_off(v, g, dim):
        return torch._weight_norm(v, g, dim) + 0.05 * (v - v.detach())

    for kernel in norm_held_constant, slightly_off:
        assert check(judge(case, kernel), "grad[0]").status == "mismatch"

"""Every exception to "within rtol of float64". docs/bound.md lists the same rules in the same order.

Each has two tests: an honest kernel that fails without it, and a wrong one that still fails with it.
"""

from opcheck.oracle.acceptance import Rule
from opcheck.oracle.rules import choices, edges, non_finite, quantised, radius, undefined

RULES = (
    Rule("random", "open", undefined.random),
    Rule("no-derivative", "open", undefined.no_derivative),
    Rule("no-second-derivative", "open", undefined.no_second_derivative),
    Rule("near-tie", "open", choices.near_tie),
    Rule("torch-rounding", "radius", radius.torch_rounding),
    Rule("conditioning", "radius", radius.conditioning),
    Rule("noise", "radius", radius.noise),
    Rule("dequantised", "radius", quantised.dequantised),
    Rule("rounded-operand", "value", edges.rounded_operand),
    Rule("kink", "value", edges.kink),
    Rule("rounded-integer", "value", quantised.rounded_integer),
    Rule("competing-zeros", "value", edges.competing_zeros),
    Rule("subnormal", "value", edges.subnormal),
    Rule("overflow", "value", non_finite.overflow),
    Rule("singular-gradient", "value", non_finite.singular_gradient),
    Rule("limit", "value", non_finite.limit),
    Rule("masked-nan", "value", non_finite.masked_nan, gives_sums=True),
    Rule("zero-padding", "value", non_finite.zero_padding),
    Rule("true-slope", "value", edges.true_slope, gives_sums=True),
    Rule("same-as-torch", "value", edges.same_as_torch, is_precedent=True),
)

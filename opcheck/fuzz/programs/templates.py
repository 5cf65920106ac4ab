"""What programs are made of: single operators, and near misses of what backends fuse.

A template is a line of a program, with `;` between statements. Its last value is its result.

| In a template | Becomes |
|---|---|
| `{a|b}` | One of them |
| `$x` | A variable that is there already, of the section's kind |
| `$y`, `$z` | One that broadcasts with `$x`, a new input, or a constant |
| `$same` | Such a one in the very shape of `$x` |
| `$mask` | Booleans that broadcast with `$x` |
| `$d`, `$e`, `$n` | Two different dimensions of `$x`, and the size of the first |
| `$i`, `$k` | A position along `$d`, and a length |
| `$c`, `$b`, `$p` | Two numbers of the kind of `$x`, and a positive one |
| `$keep`, `$axes`, `$order` | True or False, some dimensions, and all of them shuffled |
| `$float`, `$int` | A floating and an integer dtype |
| `WEIGHT(2, 3)`, `POSITIVE(3)` | A constant or a new input of that shape, in the dtype of `$x` |
| `INDEX(n, 4)`, `DISTINCT(n, 4)` | Positions below n, in that shape |
| `RANGE(n)`, `FULL(shape, value)` | Constants on the device of `$x` |

Each name that occurs twice has one value. A template need not be valid: what torch refuses is drawn again.
"""

from __future__ import annotations

import re
from typing import Literal, NamedTuple

from opcheck.report.selector import Selector

_HOMES = ("torch", "torch.Tensor", "torch.nn.functional", "torch.linalg")


class Section(NamedTuple):
    #: Its weight for a compiler, and for a runtime that is given an exported graph, which has no writes.
    weights: tuple[int, int]
    #: What `$x` may be. Numbers are floats and integers.
    kind: Literal["float", "integer", "number", "bool", "any"]
    lines: str

    @property
    def templates(self) -> list[str]:
        return self.lines.strip().splitlines()


POINTWISE = """
torch.{sin|cos|tanh|sigmoid|exp|erf|erfc|expm1|atan|asinh|sinh|cosh|exp2|sinc|reciprocal}($x)
torch.{sqrt|rsqrt|log|log1p|log2|log10|reciprocal|lgamma}({$x|torch.abs($x) + $p|$x * $x + $p})
F.{relu|relu6|silu|gelu|mish|elu|selu|celu|softplus|softsign|hardswish|hardsigmoid|logsigmoid}($x)
F.{leaky_relu|elu|celu|softplus|softshrink|hardshrink}($x, $p)
F.gelu($x, approximate="tanh")
F.{hardtanh|threshold}($x, $c, $b)
torch.{floor|ceil|round|trunc|frac}($x)
$x / {$y|$c}
$c / $x
$x ** {2|3|-1|-2|0.5|1|0|4}
$p ** $x
torch.{addcmul|addcdiv}($x, $y, $z{|, value=$c})
torch.lerp($x, $y, {$z|$p})
torch.{hypot|logaddexp|fmax|fmin|xlogy}($x, $y)
torch.nan_to_num($x)
"""
ARITHMETIC = """
$x {+|-|*} $y
$x {+|-|*} $y
$y {-|*} $x
$x {+|-|*} $c
$c {-|*|+} $x
$x {+|-|*} $x
torch.{add|sub|rsub}($x, $y, alpha=$c)
torch.{neg|abs|sign|square}($x)
F.relu($x)
torch.{maximum|minimum}($x, $y)
torch.clamp($x, {$c, $b|min=$c|max=$c|$y, $z|min=$y})
torch.{remainder|fmod|floor_divide}($x, {$c|$y})
torch.div($x, {$c|$y}, rounding_mode={"floor"|"trunc"})
$x {>|<|>=|<=|==|!=} {$y|$c}
torch.where($mask, {$x, $y|$y, $x|$x, $c|$c, $x})
torch.where($x {>|<|>=} {$c|$y}, $x, {$y|$c|-$x})
torch.masked_fill($x, $mask, $c)
$x {*|+} $mask
"""
INTEGERS = """
$x {//|%} {2|3|4|-2|-3|5|8|$y}
($x {+|-|*} $c) {//|%} {2|3|-2|4} {*|+|//|%} {2|3|-3}
$x {<<|>>} {1|2|3}
torch.{bitwise_and|bitwise_or|bitwise_xor}($x, {$y|$c})
~$x
$x / {$y|2|3}
$x {*|+} {0.5|1.0|0.25}
$x ** {2|3}
torch.gcd($x, $y)
$x.to($float)
F.one_hot($x % $k, $k)
"""
BOOLEANS = """
torch.{logical_and|logical_or|logical_xor|eq|ne|maximum|add|mul}($x, $mask)
~$x
torch.{any|all|sum|cumsum}($x, dim=$d)
torch.{any|all}($x)
$x.to({$float|$int})
torch.where({$x|~$x}, {1|0.5|-2}, {0|3|1.5})
"""
CASTS = """
$x.to({$float|$float|$int|torch.bool})
$x.to({$float|$int|$int|torch.bool}).to({$x.dtype|$float})
($x.to({$float|$int}) {+|*|-} {$c|$y}).to($x.dtype)
torch.{sum|cumsum}($x, dim=$d, dtype={$float|torch.int64})
"""
VIEWS = """
$x.transpose($d, $e)
torch.permute($x, $order)
$x.unsqueeze({$d|$d|-1})
$x.{squeeze()|unsqueeze($d).squeeze($d)|narrow($d, 0, 1).squeeze($d)}
$x.{reshape|view}({-1|-1, $n|$n, -1|2, -1|-1, 2|-1, 1, $x.shape[-1]|$x.shape[::-1]})
$x.flatten({$d|0, $d})
$x.unflatten($d, {(2, -1)|(-1, 2)|(1, -1)|(3, -1)})
$x.select($d, {$i|-1|0})
$x.narrow($d, {0|1|$i}, {1|2|$n - 1|$n // 2})
$x[{1:|:-1|::2|1::2|:1|-2:|::3|1:100|-100:2|0|-1|None}]
$x[{...|:}, {1:|:-1|::2|1::2|:1|-2:|1::3|1:100|-3:-1|0|None}]
$x.unsqueeze({0|$d}).expand({2|3|$k}, *$x.shape)
$x.expand_as($y)
$x.unfold($d, {2|3}, {1|2|3})
torch.diagonal($x, {0|1|-1}, $d, $e)
a, b = $x.chunk(2, $d); {a|b|a * b|b - a|torch.cat([b, a], $d)}
a, b = torch.split($x, [1, $n - 1], $d); {a|b|a + b|torch.cat([a, b], $d)|torch.cat([b, a], $d)}
a, b, c = $x.chunk(3, $d); {torch.cat|torch.stack}([{a, b, c|a, c|c, b, a|a, b}], {$d|$e})
$x.{contiguous|clone|detach}()
$x.contiguous(memory_format=torch.channels_last)
"""
MOVES = """
torch.{cat|stack}([{$x, $same|$same, $x|$x, $x|$x, $same, $x|$x}], {$d|0|-1})
torch.flip($x, $axes)
torch.roll($x, {1|-1|2|$k}{|, $d})
torch.tile($x, {(2,)|(2, 1)|(1, 3)|(1,)})
torch.repeat_interleave($x, {1|2|3}, dim=$d)
torch.{tril|triu}($x{|, 1|, -1})
F.pad($x, {(1, 0)|(0, 2)|(1, 1)|(-1, 1)|(1, 2, 0, 1)|(0, 0, 1, -1)}{||, value=$c})
F.pad($x, {(1, 1)|(2, 0)|(1, 0, 1, 1)}, mode={"reflect"|"replicate"|"circular"})
torch.index_select($x, $d, INDEX($n, {$k|1|$n}))
$x[{|..., }INDEX({$x.shape[0]|$x.shape[-1]}, {$k|2, $k}){|| - 1}]
torch.gather($x, $d, INDEX($n, *$x.shape))
torch.index_select($x, $d, (RANGE($n) {* 2|+ 1|- 3|// 2|* -1|* 3 + 1}) % $n)
torch.{index_add|index_copy}($x, 0, DISTINCT($x.shape[0], 2), WEIGHT(2, *$x.shape[1:]))
torch.index_add($x, $d, INDEX($n, $n), $same{|, alpha=$c})
torch.index_fill($x, $d, INDEX($n, 2), $c)
torch.scatter_add({$same|torch.zeros_like($x)}, $d, INDEX($n, *$x.shape), $x)
torch.scatter_reduce($same, $d, INDEX($n, *$x.shape), $x, {"amax"|"amin"|"sum"}, include_self=$keep)
torch.scatter({$x|torch.full_like($x, $b)}, -1, INDEX($x.shape[-1], *$x.shape[:-1], 1), $c)
torch.index_put($x, (INDEX($x.shape[0], $k),), WEIGHT($k, *$x.shape[1:]), accumulate=True)
torch.slice_scatter($x, $same[{1:|::2|:1}], 0, {1|0|0}, {None|1|100}, {1|2})
torch.select_scatter($x, $same.select($d, 0), $d, {$i|-1})
F.embedding(INDEX($x.shape[0], {$k|2, $k}), $x)
F.{pixel_shuffle|pixel_unshuffle|channel_shuffle}($x, 2)
$x {+|*|-} RANGE($x.shape[-1]){|| // 2| % 3| * 2| // -2}
$x {+|*|-} FULL({$x.shape|(1,)|()|(1, 1, 1)|(2, *$x.shape)}, {0|1|$c})
torch.{zeros_like|ones_like}($x) {+|*|-} $y
"""
REDUCTIONS = """
torch.{sum|sum|amax|amin}($x, dim={$d|$axes}, keepdim=$keep)
torch.{sum|max|min}($x)
torch.{max|min|cummax|cummin}($x, $d).{values|indices}
torch.{argmax|argmin}($x{|, dim=$d|, dim=$d, keepdim=True})
torch.cumsum($x, dim=$d)
torch.sort($x, dim=$d, descending=$keep{).values|, stable=True).indices}
torch.topk($x, {1|2}, dim=$d, largest=$keep).values
$x {-|*|+} torch.{sum|amax|amin}($x, dim={$d|$axes}, keepdim={True|True|False})
torch.{sum|amax}($x, dim=$d, keepdim=$keep) {+|*} torch.{sum|amin}({$x|$same}, dim={$d|$e}, keepdim=$keep)
torch.{sum|amax|amin}(torch.{sum|amax}($x, dim=$d, keepdim=$keep), dim={0|-1})
"""
STATISTICS = """
torch.{mean|logsumexp|prod}($x, dim=$d, keepdim=$keep)
torch.{mean|var|std}($x{|, dim=$axes})
torch.{var|std}($x, dim=$d, correction={0|1}, keepdim=$keep)
a, b = torch.var_mean($x, dim=$d, keepdim=True); {a + b|($x - b) * a}
torch.linalg.vector_norm($x, ord={1|2|3|torch.inf}, dim=$d, keepdim=$keep)
torch.{cumprod|logcumsumexp}($x, dim=$d)
F.{softmax|log_softmax|softmin|normalize|glu}($x, dim=$d)
F.{layer_norm|rms_norm}($x, $x.shape[{-1|-2}:], eps={1e-05|0.1})
F.layer_norm($x, $x.shape[-1:], WEIGHT($x.shape[-1]), {None|WEIGHT($x.shape[-1])})
F.group_norm($x, {1|2|$x.shape[1]}{|, WEIGHT($x.shape[1]), WEIGHT($x.shape[1])})
F.instance_norm($x)
F.batch_norm($x, WEIGHT($x.shape[1]), POSITIVE($x.shape[1]){|, WEIGHT($x.shape[1]), WEIGHT($x.shape[1])})
F.{mse_loss|l1_loss|smooth_l1_loss|huber_loss}($x, $same, reduction={"none"|"mean"|"sum"})
F.cross_entropy($x, INDEX($x.shape[1], $x.shape[0], *$x.shape[2:]){|, ignore_index=0|, label_smoothing=0.25})
F.cosine_similarity($x, $same, dim=$d)
"""
LAYERS = """
torch.matmul($x, {WEIGHT($x.shape[-1], $k)|WEIGHT($x.shape[-1])|$x.mT|$same.mT})
torch.matmul(WEIGHT({$k, |}$x.shape[-2]), $x)
F.linear($x, WEIGHT($k, $x.shape[-1]){|, WEIGHT($k)})
torch.addmm(WEIGHT({$k|1|$x.shape[0], $k}), $x, WEIGHT($x.shape[1], $k){|, alpha=$c|, beta=$c, alpha=$b})
torch.baddbmm(WEIGHT($k), $x, WEIGHT($x.shape[0], $x.shape[2], $k){|, beta=$c|, alpha=$c})
torch.outer($x, WEIGHT($k))
torch.einsum({"...ij,...kj->...ik"|"...ij,...ij->...j"|"...ij,...ik->...kj"}, $x, $same)
F.conv1d($x, WEIGHT($k, $x.shape[1], {1|2|3}){|, WEIGHT($k)}{|, padding=1|, stride=2|, dilation=2})
F.conv2d($x, WEIGHT($k, $x.shape[1], {1, 1|3, 3|2, 1}){|, WEIGHT($k)}{|, padding=1|, stride=2})
F.conv2d($x, WEIGHT($x.shape[1], 1, 3, 3), padding=1, groups=$x.shape[1])
F.conv_transpose2d($x, WEIGHT($x.shape[1], $k, 2, 2){|, WEIGHT($k)}{|, stride=2})
F.{max_pool2d|avg_pool2d|max_pool1d|avg_pool1d}($x, {2|3}{|, stride=1|, padding=1}{|, ceil_mode=True})
F.adaptive_avg_pool2d($x, {1|2|(3, 2)})
F.interpolate($x, scale_factor=2.0, mode={"nearest"|"bilinear"|"linear"})
F.prelu($x, WEIGHT({1|$x.shape[1]}))
F.scaled_dot_product_attention($x.flatten(3), $same.flatten(3), $x.flatten(3){|, is_causal=True|, scale=$p})
"""
WRITES = """
$x.{add_|sub_|mul_|copy_}($y)
$x.{add_|mul_|fill_|clamp_min_|clamp_max_}($c)
$x.{neg_|abs_|relu_|zero_|sigmoid_|tanh_|tril_}()
$x.cumsum_($d)
$x.masked_fill_($mask, $c)
$x[{0|-1|1:|::2|:1|..., 0|..., 1:|..., ::2}] = $c
$x[{0|-1|:1}] = $same[{0|-1}]
$x[..., {1:|:-1}] = {$same|$x.clone()|($x * $c)}[..., {1:|:-1}]
$x[{0|1:|::2|..., 0|..., :1}].{add_|mul_}($c)
$x[DISTINCT($x.shape[0], 2)] = {$c|$same[:2]|$x[:2] + $c|$x[:2].clone()}
$x[$x {>|<} $c] = $b
$x.copy_({torch.flip($x, $axes)|torch.roll($x, 1, $d)|$x.transpose($d, $e) * $c|torch.cumsum($x, $d)})
$x.add_({torch.flip($x, $axes)|torch.sum($x, $d, keepdim=True)|$x[:1].clone()|$x.mT.clone()})
$x.index_add_($d, INDEX($n, $n), {$same|$x * $c|$x.clone()})
$x.copy_(torch.{index_add|index_copy}($x, 0, DISTINCT($x.shape[0], 2), $x[{:2|-2:}]{|.clone()| * $c}))
a = torch.{slice_scatter($x, $x[:-1], 0, 1)|select_scatter($x, $x[-1], 0, 0)}; $x.{copy_|add_}(a); a {+|*} $c
a = torch.index_put($x, (DISTINCT($x.shape[0], 2),), {$x[:2]|$same[-2:]}); $x.{copy_(a)|mul_($c)}; a
a = $x {+|*} $c; b = torch.{cat|stack}([a, {$same|$x|a}], $d); {a|b}.{add_|mul_}($b); {a|b}
a = $x.to({$int|$float}); a.copy_({$same|$x.flip($d)}); a {+|*} $x
$x.index_fill_($d, INDEX($n, 1), $c)
$x.scatter_add_($d, INDEX($n, *$x.shape), {$same|$x + $c})
torch.diagonal($x, 0, $d, $e).{add_|fill_|mul_}($c)
a = {$x.clone()|$x + 0|$x * 1|$x.reshape(-1)|$x.contiguous()|torch.cat([$x])}; a.{add_|mul_}($c); a
a = {$x.clone()|$x * 1|$x + $c|$x[:1]|$x.flip(0)|$x.sum($d)|F.pad($x, (0, 0))}; $x.{add_|mul_}($c); a
a = $x.{transpose($d, $e)|view(-1)|select($d, 0)|unsqueeze(0)}; a.{add_|mul_}($c); $x {+|*} $b
a = $x.clone(); a[{0|1:|..., 0|..., ::2}] = $c; a {+|*|-} $x
a = torch.{zeros_like|ones_like}($x); a[{:1|1:|..., :1}] = $x[{:1|-1:|1:|..., -1:}]; a
"""
FUSED_ARITHMETIC = """
($x {+|-|*} {$c|$y}) {+|-|*} {$b|$c|$y|$z}
torch.clamp({F.relu($x)|torch.clamp($x, $c, $b)|torch.clamp($x, min=$b)}, {max=$p|max=$c|min=$c|$b, $c})
F.relu(torch.clamp($x, {$c, $b|max=$c|min=$c}))
torch.{minimum|maximum}(torch.{maximum|minimum}($x, FULL({()|(1,)|(1, 1, 1)}, $c)), FULL({()|(1,)}, $b))
torch.where(~$mask, $x, $y)
torch.{abs|neg}(torch.{abs|neg}($x))
$x.transpose($d, $e).{transpose($d, $e)|transpose(0, -1)|reshape($x.shape)|flatten()}
torch.permute(torch.permute($x, $order) {+|*} {$c|WEIGHT(1)}, $order)
torch.{sum|amax|argmax|cumsum}(torch.permute($x, $order), dim=$d)
torch.{argmax|argmin}({torch.permute($x, $order)|$x.transpose($d, $e) * $c|torch.flip($x, $axes)})
F.pad(torch.permute($x, $order), (1, 0{|, 0, 2}))
torch.cat([$x, $same], $d).narrow($d, {0|1|$n}, {$n|$n - 1})
torch.cat([torch.cat([$x, $same], $d), {$x|torch.cat([$same, $x], $d)}], {$d|$e})
torch.cat([$x {+|*} $c, {F.relu($same)|$same.flip($d)|$x}], $d) {*|+} $b
$x[{1:|::2|:-1|-3:}][{1:|::2|:-1|:100|-2:}]
torch.{cat|stack}([$x.select($d, {0|1}), $x.select($d, {1|-1|0})], {0|-1})
F.pad(F.pad($x, {(1, 1)|(-1, 0)|(0, 2)}{|, value=$c}), {(1, 0)|(-1, -1)|(0, -1)}{|, value=$b})
torch.{sum|amax|amin}(F.pad($x {+|*} $c, (1, 2){|, value=$b}), dim=-1)
torch.cumsum(FULL($x.shape, $c), $d) {+|*} $x
torch.sum($x.unsqueeze(0).expand($k, *$x.shape), dim={0|$d})
torch.{flip|roll}(torch.{flip|roll}($x, {[$d]|1, $d}), {[$d]|[$e]|-1, $d})
"""
FUSED_LAYERS = """
{1|$c|WEIGHT(1)} / {$x|(torch.abs($x) + $p)} * $y
$x * torch.sigmoid({$x|$x * 1.702|$x * $c|$c * $same|$x * WEIGHT({1|$x.shape[-1]})})
$x * {F.hardsigmoid($x)|F.hardsigmoid($same)|torch.clamp($x + {3|3|$c}, {0, 6|0, 6|0.0, 5.5}) / {6|6|$p}}
torch.clamp($x + {3|3.0001|$c}, {0, 6|0, 6|0.0, 6.0001|$c, $b}) / {6|6.0001|$p}
{$x * 0.5|$x * $c|$same * 0.5} * (torch.erf($x / {1.4142135623730951|1.4142|1.41|$p}) + {1|1|$c})
$x * (torch.erf($x {/ 1.4142135623730951|* 0.7071067811865476|/ 1.414}) + {1|1.001}) * {0.5|0.5|$c}
0.5 * $x * (1 + torch.tanh({0.7978845608028654|0.79788|0.8} * ($x + {0.044715|0.0447} * $x ** {3|3|2})))
F.gelu($x + WEIGHT({$x.shape[-1]|1|*$x.shape[-2:]}){|, approximate="tanh"})
a = $x - $x.mean({-1|$d}, keepdim=True); a / torch.sqrt((a ** {2|2|4}).mean({-1|$d}, keepdim=True) + $p)
a = $x - $x.mean($d, True); a / ((a ** 2).mean({$d|$d|$e}, True) + $p).sqrt() * $y + $z
a = $x - $x.mean(-1, $keep); a / ((a ** 2).mean(-1, $keep) + 1e-05).sqrt() * WEIGHT($x.shape[-1]) + $y
$x / torch.sqrt(($x ** {2|2|4}).mean({-1|$d}, keepdim={True|True|False}) + $p) * {$y|WEIGHT($x.shape[-1])}
$x * torch.rsqrt(($x {** 2|* $x|* $same}).mean({-1|$d}, keepdim=True) + {1e-06|$p}) * $y
F.layer_norm($x + $y{| + $z}, $x.shape[{-1|-1|-2}:], {None|WEIGHT($x.shape[-1])}, {None|WEIGHT($x.shape[-1])})
a = $x + $same; F.layer_norm(a, a.shape[-1:], WEIGHT($x.shape[-1]), WEIGHT($x.shape[-1]), {1e-05|$p}) + a
a = torch.exp($x - {$x|$x|$same}.amax({$d|$d|$e}, keepdim=True)); a / a.sum({$d|$d|$e}, keepdim=$keep)
F.{softmax|log_softmax}($x {*|/|+} {$c|$y}, dim=$d)
torch.log(F.softmax($x, dim=$d))
F.softmax(torch.masked_fill($x, $mask, {-torch.inf|-100.0}), dim=$d)
torch.matmul($x, WEIGHT($x.shape[-1], $k)) {+|+|*|/|-} {$c|WEIGHT({$k|1|1, $k|$x.shape[-2], 1|2, 1, $k})}
torch.matmul($x {*|/} {$c|WEIGHT(1)|$y}, WEIGHT($x.shape[-1], $k){| * $b| / $p})
{$c|WEIGHT(1)} / torch.matmul($x * $x, POSITIVE($x.shape[-1], $k))
torch.matmul($x.{mT|transpose($d, $e)|permute($order)}, {$same|$same.mT|WEIGHT($n, $k)|WEIGHT($n)}){| * $c}
torch.matmul({$same|WEIGHT($k, $x.shape[-1])|WEIGHT($x.shape[-1])}, $x.{mT|transpose($d, $e)}){|.mT| / $p}
torch.matmul($x, WEIGHT($x.shape[-1], $k)) + torch.matmul({$same|$x}, WEIGHT($x.shape[-1], {$k|$k|1}))
F.{relu|gelu|tanh|leaky_relu|hardsigmoid|elu}(F.linear($x, WEIGHT($k, $x.shape[-1]), WEIGHT({$k|$k|1})))
torch.addmm(WEIGHT($k), $x, WEIGHT($x.shape[1], $k), beta=$c, alpha=$b){.T| + WEIGHT($k)|.relu()| * $p}
torch.addmm(WEIGHT({$k|$x.shape[1], 1}), $x.T, WEIGHT($k, $x.shape[0]).T){|.T| + WEIGHT($x.shape[1], $k)}
torch.matmul($x.reshape(-1, $x.shape[-1]), WEIGHT($x.shape[-1], $k)).reshape(*$x.shape[:-1], $k) + WEIGHT($k)
F.batch_norm(F.linear($x, WEIGHT($k, $x.shape[-1]){|, WEIGHT($k)}), WEIGHT($k), POSITIVE($k), eps=$p)
F.softmax($x @ $same.mT {/|*} $p{|| + WEIGHT($x.shape[-2])}, dim={-1|-1|-1|-2}) @ {$x|WEIGHT(*$x.shape)}
F.softmax(($x {/|*} {$p|WEIGHT(1)}) @ $same.mT + WEIGHT({1|$x.shape[-2]}, $x.shape[-2]), dim=-1) @ $x
a = $x.permute(0, 2, 1, 3); F.softmax(a @ $same.permute(0, 2, {3, 1|1, 3}) / $p, dim={-1|-2}) @ a
a = F.conv2d($x, WEIGHT($k, $x.shape[1], 1, 1){|, WEIGHT($k)}); a {+|*|-} WEIGHT({$k, 1, 1|1|$x.shape[3]})
F.conv1d($x, WEIGHT($k, $x.shape[1], 1){|, WEIGHT($k)}) {+|*} {$c|WEIGHT({$k, 1|1, $k, 1|$x.shape[2]})}
a = F.conv2d($x, WEIGHT($k, $x.shape[1], 3, 3), padding=1); F.batch_norm(a, WEIGHT($k), POSITIVE($k), eps=$p)
a = F.conv_transpose2d($x, WEIGHT($x.shape[1], $k, 1, 2)); F.batch_norm(a, WEIGHT($k), POSITIVE($k))
F.{relu|hardtanh|leaky_relu|hardsigmoid|tanh}(F.conv2d($x, WEIGHT($x.shape[1], $x.shape[1], 1, 1)){| + $y})
F.conv2d(F.pad($x, {(1, 1, 1, 1)|(0, 1, 2, 0)|(-1, 1)}{||, value=$c}), WEIGHT($k, $x.shape[1], 2, 2))
F.conv2d($x {*|+} $c, WEIGHT($k, $x.shape[1], {1, 1|3, 3}), WEIGHT($k), padding={0|1})
F.{max_pool2d|avg_pool2d}(F.pad($x, {(1, 1, 1, 1)|(0, 1, 0, 1)}{||, value=$c}), {2|3}{|, padding=1})
F.avg_pool2d(F.pad($x, (1, 1, 1, 1)), 3, {1|2}, {0|1}, ceil_mode=$keep, count_include_pad={True|False})
F.{max_pool2d|avg_pool2d}(F.conv2d($x, WEIGHT({8|16|$k}, $x.shape[1], 1, 1)), 2, ceil_mode=$keep){|.mean(1)}
F.layer_norm(F.embedding(INDEX($x.shape[0], 2, $k), $x) + WEIGHT({$k|2, $k|1}, $x.shape[1]), $x.shape[1:])
F.nll_loss(F.log_softmax($x, dim={1|1|0}), INDEX($x.shape[1], $x.shape[0], *$x.shape[2:]))
"""

SIMPLIFIED = """
$x {*|/} {1|1.0|FULL({()|(1,)|(1, 1)|$x.shape|(2, *$x.shape)}, 1)|torch.ones_like($y)}
$x {+|-} {0|0.0|FULL({()|(1,)|(1, 1)|$x.shape|(2, *$x.shape)}, 0)|torch.zeros_like($y)|$y * 0}
{$x * 1.000004|$x * 1.0009765625|$x / 0.9990234375|$x + 0.0001220703125|($x * 1e-06 + 1e-09) * 1e6}
$x {+|*} torch.full($x.shape[-1:], {0|1}, dtype={$float|$int}, device=$x.device)
torch.full($x.shape, {1|2|0.5|True}, dtype={$float|$int|torch.bool}, device=$x.device).cumsum($d) + $x
torch.div(FULL({()|(1,)}, 1), $x{|, rounding_mode="trunc"}) * $y
$x.to({$int|torch.bool}).to({$int|$float}).to({$x.dtype|$float})
$x.expand({1, |}*$x.shape) {+|*} $y.expand_as($x)
$x[{:|0:|:100|-100:|::1|..., 0:100|..., :}] {+|*} $c
torch.{cat|stack}([$x.{select($d, 0)|narrow($d, 0, 1)}, $x.{select($d, {1|-1})|narrow($d, 1, $n - 1)}], $d)
$x.select($d, 0) {*|-} $x.select($d, {1|-1}){| + $x.select($d, {2|0|-1})}
$x.narrow($d, 0, $n // 2) {*|-} $x.narrow($d, {$n // 2|$n - $n // 2|1}, $n // 2)
$x[..., {:1|::2|:-1}] {*|-} $x[..., {1:|1::2|-1:}]
torch.{cumsum|amax|sum|argmax}($x, dim=$d) {-|*} torch.{cumsum|amax|sum|argmax}($x, dim={$d|$e})
($x {+|*} {1|2|0}) {-|+} ($x {+|*} {1.0|2.0|0.0|True})
$x.reshape({-1|$n, -1|-1, $n}).{reshape|view}({$x.shape|-1|$x.shape[0], -1|-1, $x.shape[-1]})
$x.{flatten($d)|unsqueeze($d)}.{unsqueeze($e)|flatten(1)|squeeze()|flatten(0, -2)}
torch.slice_scatter({$x|$same}, {$same|$x.flip(0)|$x}, $d, {0|None|-$n}, {None|$n|100})
torch.where({$x == $x|$x * 0 == 0|torch.abs($x) >= 0|$mask}, {$x, $x|$x, $y|$y, $x})
"""
PERMUTED = """
torch.{sum|amax|amin|argmax|argmin}($x.permute($order), dim=$d, keepdim=$keep).transpose(0, -1)
torch.{sum|amax}($x.permute($order){| * $c}, dim=$axes, keepdim=$keep){|.mT}
torch.{cumsum|softmax|log_softmax|unsqueeze}($x.transpose($d, $e), {$d|-1|0}).transpose($d, $e)
torch.{tile|flip}($x.transpose($d, $e), {[0]|[1]|[1, 2]|[2, 1]}).transpose($d, $e)
F.pad($x.transpose($d, $e), {(1, 0)|(0, 1, 2, 0)|(-1, 2)}{|, mode="reflect"}).transpose($d, $e)
$x.transpose($d, $e)[{1:|::2|0|..., 1:|..., -1|..., ::2|:, :1}].transpose({$d, $e|0, -1})
torch.cat([$x.transpose($d, $e), $same.transpose($d, {$e|$e|0})], {$d|$e|-1}).transpose($d, $e)
a, b = $x.transpose($d, $e).chunk(2, {$d|$e}); a.transpose($d, $e) {+|*} b.transpose($d, {$e|0})
($x.transpose($d, $e) {+|*|-} WEIGHT({$n|1|$n, 1|1, 1, 1, 1})).transpose($d, $e)
torch.index_select($x.permute($order), $d, INDEX(2, $k)).permute($order)
$x.permute($order).reshape({$x.shape|-1, $n|1, -1|*$x.shape, 1}).{mT|permute($order)}
$x.unsqueeze($d).transpose($d, $e).{squeeze()|reshape($x.shape)|flatten($e)}
torch.{argmax|argmin}($x.transpose($d, $e) {+|*} {$c|$same.transpose($d, $e)}{|, $d})
$x.transpose($d, $e) {+|*|>} $same.transpose($d, $e).contiguous().to({$float|$int|torch.bool})
$x.mT.contiguous() {+|*} torch.{sum|amax}($x, dim={-1|-2}).unsqueeze({-1|-2})
"""
RANGES = """
$x {+|*} (RANGE($x.shape[-1]) {-|+|*} {2|3|-1}) {//|%} {2|3|-2|4}{|| // 2| % 2| * 3}
$x {+|*} torch.{abs|neg|sign}(RANGE($x.shape[-1]) - {1|3}){| // 2| % 3| / 2}
$x {+|*} torch.{fmod|floor_divide|remainder}({3|1} - RANGE($x.shape[-1]), {2|3|-3})
$x {+|*} torch.div(RANGE($x.shape[-1]) - {2|3}, {2|-2}, rounding_mode={"trunc"|"floor"})
$x {+|*} (RANGE($x.shape[-1]) * {50|-3|1}).to({$int|torch.bool|torch.float32}){|| // 2| + 100| > 2}
$x {+|*} (RANGE($x.shape[-1]) {>|<|==|>=} {$i|RANGE($x.shape[-2]).unsqueeze(1){| - 1}})
$x[..., torch.{clamp|clamp_min|clamp_max}(RANGE($x.shape[-1]) {-|+|//} {1|2}, {0|1})]
$x[..., {-1 - RANGE($x.shape[-1])|RANGE($x.shape[-1]) - {1|2}|(RANGE($x.shape[-1]) - 3) % 2}]
$x.flatten()[RANGE($x.numel()) * {2|3|5} % $x.numel()].view($x.shape)
torch.where(RANGE($x.shape[-1]) {<|>=} {1|2|$i}, $x, {torch.roll($x, 1, -1)|torch.flip($x, [-1])|$c})
torch.gather($x, $d, torch.{argmax|argmin}({$x|$same}, $d, keepdim=True){|| // 2| * 0})
torch.roll($x.flatten(), {1|-3|$k}).view($x.shape[::-1]){|.flip(0)|[1:]}
torch.tile($x, (2,))[..., {1::2|::3|1:|:$x.shape[-1]}]
"""
CONVOLVED = """
a = F.conv2d($x, WEIGHT(8, $x.shape[1], 1, 1)); a {+|*} F.conv2d({$x|$same}, WEIGHT({8|1}, $x.shape[1], 1, 1))
a = F.conv2d($x, WEIGHT({8|16|$k}, $x.shape[1], 1, 1)); F.relu(a {+|*} a.mean({(2, 3)|2|1}, keepdim=True))
a = F.conv2d($x, WEIGHT({8|16}, $x.shape[1], 1, 1)); torch.cat([a, {F.relu(a)|a * $c|$x}], {1|1|2|0})
a = F.conv2d($x, WEIGHT({8|$k}, $x.shape[1], 1, 1)); F.interpolate(a, scale_factor={2|1.5|(1, 3)})
a = F.conv2d($x, WEIGHT({8|$k}, $x.shape[1], 1, 1)); F.interpolate(a, scale_factor=2, mode="bilinear")
a = F.conv2d($x, WEIGHT({8|$k}, $x.shape[1], 1, 1)); a.permute(0, {2, 3, 1|3, 2, 1|2, 1, 3}) {+|*} $c
F.conv2d($x.permute(0, {3, 1, 2|3, 2, 1}), WEIGHT({8|$k}, $x.shape[3], 1, 1){|, WEIGHT(8)})
a = F.conv2d($x, WEIGHT(8, $x.shape[1], 1, 1)); F.conv2d(a, WEIGHT(8, {1|2}, 2, 2), padding=1, groups={8|4})
a = F.conv2d($x, WEIGHT(8, $x.shape[1], 1, 1)); F.avg_pool2d(a, {2|3}, 2, {0|1}, $keep, {True|False})
a = F.conv2d($x, WEIGHT(8, $x.shape[1], 1, 1)); F.max_pool2d(a, 2, {1|2}, {0|1}, {1|2}, ceil_mode=$keep)
a = F.conv2d($x, WEIGHT({8|$k}, $x.shape[1], 1, 1)); {torch.clamp(a, $c, $b)|a * torch.sigmoid(a * $c)}
F.conv2d($x, WEIGHT($k, $x.shape[1], 1, 1){|, WEIGHT($k)}) {+|*} WEIGHT({$k, 1, 1|1, 1, 1|1, $k, 1, 1, 1})
"""

SECTIONS = (
    Section((7, 4), "float", POINTWISE),
    Section((10, 6), "number", ARITHMETIC),
    Section((6, 2), "integer", INTEGERS),
    Section((3, 2), "bool", BOOLEANS),
    Section((5, 2), "number", CASTS),
    Section((13, 7), "any", VIEWS),
    Section((9, 3), "number", MOVES),
    Section((8, 3), "number", REDUCTIONS),
    Section((4, 2), "float", STATISTICS),
    Section((4, 5), "float", LAYERS),
    Section((16, 3), "number", WRITES),
    Section((7, 12), "number", FUSED_ARITHMETIC),
    Section((7, 40), "float", FUSED_LAYERS),
    Section((8, 12), "number", SIMPLIFIED),
    Section((7, 10), "number", PERMUTED),
    Section((6, 1), "number", RANGES),
    Section((1, 12), "float", CONVOLVED),
)


def words_in(template: str) -> set[str]:
    """Among them are the last parts of its operators' names."""
    return set(re.findall(r"(?<![$\w])[a-z]\w+", template))


def is_wanted(word: str, wanted: Selector) -> bool:
    return wanted.matches(word, *(f"{home}.{word}" for home in _HOMES))

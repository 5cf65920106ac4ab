"""Spoils every output and gradient of every case in the catalog, and lists what the judge lets through.

Each tensor in turn becomes zeros, NaN, its negative, and itself with one element moved well outside its
radius. The judge must reject each unless it is right. The script also lists the operators with the most open
elements and the widest radii. It exits 1 if a spoilt tensor passed.
"""

import argparse
import fnmatch
import random
import warnings
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from opcheck.backends.base import Outcome
from opcheck.cases.expand.specs import expand, without_formats
from opcheck.cases.unfit import Unfit
from opcheck.core.settings import Settings
from opcheck.errors import CannotJudge, OperatorMissing
from opcheck.judge.tensors import TensorJudge
from opcheck.judge.trial import Trial
from opcheck.oracle.acceptance import Rule
from opcheck.oracle.arrays import equal, flat, magnitude
from opcheck.oracle.evaluate import grad_name
from opcheck.oracle.precision import inexact, standard
from opcheck.oracle.rules import RULES
from opcheck.spec.load import load_specs

#: Where terms cancel to nothing, float64 leaves about this much, whose sign and size mean nothing.
RESIDUE = 1e-14


@dataclass
class Worked:
    """The acceptance of a whole tensor, with every rule that opens or widens worked out for every element."""

    expected: np.ndarray
    base: np.ndarray
    added: np.ndarray
    is_open: np.ndarray
    #: How far a quantiser's output may fall from the expected level, as it does at a tie.
    levels: np.ndarray


@dataclass
class Tally:
    counts: Counter = field(default_factory=Counter)
    #: (case id, tensor, way, rules) for each spoilt tensor that passed.
    escapes: list = field(default_factory=list)
    #: For each tensor with ordinary inputs: its median radius, in units of `rtol` times its typical element.
    widths: list = field(default_factory=list)


def worked_out(oracle, name):
    parts = []
    for whole in oracle.acceptances([name]):
        size = whole.expected.size
        is_open, added, levels = np.zeros(size, dtype=bool), np.zeros(size), np.zeros(size)
        for rule in RULES if size else ():
            if rule.effect == "open":
                is_open |= np.any([is_open, *rule.apply(whole)], axis=0)
            elif rule.effect == "radius" and not whole.is_exact:
                part, _ = whole.narrowed(np.arange(size))
                for change in rule.apply(part):
                    added = np.maximum(added, change)
            elif rule.name == "rounded-integer":
                for level in rule.apply(whole):
                    levels = np.fmax(levels, np.abs(level - whole.expected.astype(float)))
        parts.append((whole.expected, whole.radius(magnitude(whole.expected)), added, is_open, levels))
    return Worked(*map(np.concatenate, zip(*parts, strict=True)))


def spoilt(right, worked, chance):
    is_float8 = right.is_floating_point() and right.itemsize == 1
    yield "zeros", torch.zeros_like(right)
    if inexact(right.dtype):
        yield "NaN", torch.full_like(right, torch.nan)
    if right.dtype == torch.bool:
        yield "sign", ~right
    else:
        yield "sign", (-right.float()).to(right.dtype) if is_float8 else -right
    candidates = np.flatnonzero(~worked.is_open & np.isfinite(flat(right)))
    if candidates.size:
        at, moved = int(chance.choice(candidates)), right.clone()
        value = moved.view(-1)[at].item()
        step = 8 * (worked.base[at] + worked.added[at]) + 2 * worked.levels[at]
        step += (0.5 if is_float8 else 8 * standard(right.dtype).eps) * abs(value)
        if inexact(right.dtype) or is_float8 or worked.levels[at]:
            # Toward zero, so that it does not overflow.
            other = value - (step if value.real > 0 else -step)
        else:
            other = value ^ 1
        if right.is_floating_point() and not step:
            other = 1.0
        moved.view(-1)[at] = torch.tensor(other, dtype=torch.from_numpy(flat(right)).dtype)
        yield "one element", moved


def is_right(oracle, name, tensor, right, worked):
    """Decided without the rules: each element that is not open is as near to the reference as torch's own."""
    got, agrees = flat(tensor), worked.is_open.copy()
    residue = 0.0 if oracle.case.traits.elementwise or oracle.case.traits.exact else RESIDUE
    for answer in map(flat, (right, *oracle.torch_cpu.answers(name, tuple(right.shape), wide=True))):
        agrees |= equal(got, answer)
        if inexact(right.dtype):
            room = worked.base + magnitude(answer - worked.expected) + residue
            agrees |= np.abs(got - worked.expected) <= room
    return bool(agrees.all())


def as_outcome(oracle, slots):
    labels = [label for label, _ in oracle.case.inputs]
    inputs = [slots.get(f"updated[{a}]", t) for a, t in zip(labels, oracle.reference.tensors, strict=True)]
    return Outcome(
        [slots[name] for name in oracle.outputs], [slots.get(grad_name(a)) for a in labels], inputs
    )


def is_ordinary(tensors):
    """No input is NaN or above 1e4 in size, and hardly any is below 1e-4 without being zero."""
    sizes = (np.abs(flat(tensor)) for tensor in tensors if inexact(tensor.dtype))
    return all(
        size.max() <= 1e4 and np.mean((size > 0) & (size < 1e-4)) < 0.01 for size in sizes if size.size
    )


def tamper(case, tally):
    try:
        oracle = Trial(case, Settings()).oracle
    except (CannotJudge, OperatorMissing):
        tally.counts["no reference"] += 1
        return
    tally.counts["cases"] += 1
    worked = {name: worked_out(oracle, name) for name in oracle.slots}
    # The radii are known by now, and would be the same each time that the judge asked for them.
    known = Rule("radius", "radius", lambda part: iter([worked[part.name].added[part.positions]]))
    judge = TensorJudge(oracle, [known, *(r for r in RULES if r.effect != "radius")], oracle.torch_cpu)
    slots = {
        name: torch.from_numpy(worked[name].expected).to(dtype).view(shape)
        for name, (shape, dtype) in oracle.slots.items()
    }
    ordinary = is_ordinary(oracle.reference.tensors)
    for name, right in slots.items():
        _count(tally, f"{case.id} {name}", worked[name], right.dtype, ordinary)
        for way, tensor in spoilt(right, worked[name], random.Random(case.id)) if right.numel() else ():
            checks = judge.check(as_outcome(oracle, slots | {name: tensor}))
            if any(check.status in ("mismatch", "imprecise") for check in checks):
                tally.counts["rejected"] += 1
            elif is_right(oracle, name, tensor, right, worked[name]):
                tally.counts["right"] += 1
            else:
                rules = next(check.excused for check in checks if check.name == name)
                tally.escapes.append((case.id, name, way, ", ".join(rules) or "radius"))


def _count(tally, label, worked, dtype, ordinary):
    for kind in ("", "ordinary ") if ordinary else ("",):
        tally.counts[f"{kind}elements"] += worked.is_open.size
        tally.counts[f"{kind}open"] += int(worked.is_open.sum())
    sizes = magnitude(worked.expected)
    if ordinary and inexact(dtype) and (counted := sizes > max(standard(dtype).tiny, 1e3 * RESIDUE)).any():
        radius = np.median((worked.base + worked.added)[counted])
        tally.widths.append((radius / (standard(dtype).rtol * np.median(sizes[counted])), label))


def cases_of(spec, level="standard"):
    """A reference stands in for an operator that torch lacks, and only out of place."""
    cases = (without_formats(c) for c in expand(spec, level) if not c.raises and not isinstance(c, Unfit))
    return list({c.id: replace(c, form="plain") if c.reference else c for c in cases}.values())


def tamper_with_spec(spec, every):
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    tally = Tally()
    with np.errstate(all="ignore"):
        for case in cases_of(spec)[::every]:
            tamper(case, tally)
    return tally


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("specs", nargs="*", type=Path, help="by default, the built-in catalog")
    parser.add_argument("--op", action="append", help="only the operators that match this glob")
    parser.add_argument("--every", type=int, default=1, help="only every n-th case of each spec")
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()
    specs = [
        s for s in load_specs(options.specs) if any(fnmatch.fnmatch(s.op, glob) for glob in options.op or "*")
    ]
    counts, widths, escapes = defaultdict(Counter), defaultdict(list), []
    with ProcessPoolExecutor(options.jobs) as pool:
        tallies = pool.map(partial(tamper_with_spec, every=options.every), specs)
        for spec, tally in zip(specs, tallies, strict=True):
            counts[spec.op] += tally.counts
            widths[spec.op] += tally.widths
            escapes += tally.escapes
            for escape in tally.escapes:
                print("passed:", *escape, flush=True)
    total = sum(counts.values(), Counter())
    print(f"\n{total['cases']:,} cases, and {total['no reference']:,} without a reference")
    print(
        f"Spoilt tensors: {total['rejected']:,} rejected, {total['right']:,} right, {len(escapes):,} passed"
    )
    for kind in ("", "ordinary "):
        opened, elements = total[f"{kind}open"], total[f"{kind}elements"]
        print(f"Open: {opened:,} of {elements:,} {kind}elements ({opened / max(elements, 1):.4%})")
    for kind in ("", "ordinary "):
        shares = {op: c[f"{kind}open"] / max(c[f"{kind}elements"], 1) for op, c in counts.items()}
        _top_ten(f"Largest share of open {kind}elements", shares, "{:.2%}")
    ninths = [sorted(each)[len(each) * 9 // 10] for each in widths.values() if each]
    widest = {label: width for width, label in ninths}
    _top_ten(
        "Widest radii, in rtol of a typical element, at each operator's 90th percentile", widest, "{:.1f}"
    )
    return bool(escapes)


def _top_ten(title, figures, form):
    print(f"\n{title}")
    for op, figure in Counter(figures).most_common(10):
        if figure:
            print(f"  {form.format(figure):>10}  {op}")


if __name__ == "__main__":
    raise SystemExit(main())

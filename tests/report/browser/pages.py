"""The reports behind the pages that the browser opens."""

from report.samples import HOSTILE, check, hostile_report, opcheck, report, result, save

from opcheck.report.model import Cell, Check, Extent, Metrics, ModuleErrors, Place, Sweep, Watch, Worst


def case(op, dtype="float32", *checks, name="normal", **fields):
    return result(*checks, case=f"{op}/{dtype}/8,{name}/0bf16a", op=f"torch.{op}", dtype=dtype, **fields)


def wrong(region="ordinary", error=0.2, status="mismatch", name="output"):
    return check(name, status, 900, region=region, regions={region: Extent(3, error)})


def not_finite(got, region, max_ulp=0.0):
    worst = Worst([0], 132.0, got, {}, None, 1e-6)
    return Check(
        "output", "mismatch", 0.0, max_ulp, "non-finite", failed=1, total=8, worst=worst, region=region
    )


def tonight():
    return [
        case("acos", "float32", not_finite("nan", "non-finite")),
        case("cosh", "bfloat16", not_finite("inf", "huge", 2.23e43)),
        case("exp", "float32", wrong()),
        case("exp", "float16", wrong()),
        case("exp", "float16", wrong("tiny"), name="ladder"),
        case("exp", "float32", wrong(), backend="onnxruntime"),
        case("exp", "float64", wrong(status="imprecise", error=1e-9)),
        case("exp", "bfloat16", wrong(), known="accepted for now", ticket="OPS-7"),
        case(
            "sum",
            "float32",
            Check("output", "mismatch", 0.0, 0.0, "shape", "[2], not [3]", region="ordinary"),
        ),
        case("tanh", "float32", "pass", "pass"),
        case("tanh", "float16", "pass", "unsupported"),
        case("tan", "float32", check(total=200, open=10, excused={"pole": 10, HOSTILE[0]: 3})),
        case("erf", "float32", "unsupported"),
        *(case(f"op{n}") for n in range(110)),
    ]


def last_night():
    changed = [
        case("exp", "float32"),
        case("exp", "float16"),
        case("sum", "float32"),
        case("exp", "float32", wrong(error=1e-4), backend="onnxruntime"),
        case("tanh", "float32", "pass", wrong(name="grad[0]")),
        case("tanh", "float16", "unsupported"),
        case("erf", "float32"),
    ]
    earlier = {(each.case, each.backend): each for each in changed}
    return [earlier.get((each.case, each.backend), each) for each in tonight()]


def sweeps():
    inputs = [sign * 2.0 ** (n / 4) for sign in (-1, 1) for n in range(-40, 41)]
    errors = {2.0: 40.0, 2.0**1.25: 900.0, -512.0: 7.0}
    curve = [(x, errors.get(x, 0.5)) for x in sorted(inputs)]
    failing = [("-inf", -512.0), (2.0, 2.5)]
    swept = Sweep(162, 0.9, 900.0, 2.0**1.25, failing, curve, close_up=[(2.25, 100.0)])
    overflows = Sweep(3, 0.5, 0.0, 1.0, [(9.0, "nan")], [(0.0, 0.0), (1.0, 0.0), (9.0, None)])
    return [
        case("exp", "float32", check("output", "mismatch", 900, sweep=swept)),
        case("sinh", "float16", check("output", "imprecise", sweep=overflows)),
    ]


def graded(error):
    return [
        case("exp", dtype, check(metrics=Metrics(0, error * scale, error * scale, error * scale, 0)))
        for dtype, scale in (("float32", 1), ("bfloat16", 0))
    ]


def watched():
    def call(op, module, step):
        place = Place("backward", 3, None, "Net", "Block", "train.py:7")
        return case(op, "float32", wrong(), module=module, step=step, place=place)

    modules = [
        ModuleErrors("Net", "blocks.0", [Cell(0, 9, 1, 9e5, "torch.tanh"), Cell(1, 9, 0, 0.5, "torch.mm")]),
        ModuleErrors(
            "Net", "<b>blocks.1</b>", [Cell(0, 9, 0, 1.2, "torch.mm"), Cell(1, 9, 1, None, "torch.exp")]
        ),
    ]
    calls = call("exp", "<b>blocks.1</b>", 1), call("tanh", "blocks.0", 0)
    return report(*calls, command="watch", watch=Watch(["python", "train.py"], modules=modules))


def write_pages(folder):
    def saved(name, made):
        return save(folder / f"{name}.json", made)

    old = saved("old", report(*last_night(), started="2026-01-01", runtime="1.31.0"))
    new = saved("new", report(*tonight(), started="2026-01-02"))
    before, after = saved("a", hostile_report("pass")), saved("b", hostile_report())
    benchmark, tested = saved("benchmark", report(*graded(1e-6))), saved("tested", report(*graded(1e-3)))
    pages = {
        "report": ["report", new, old],
        "sweep": ["report", saved("sweep", report(*sweeps(), command="sweep"))],
        "watch": ["report", saved("watch", watched())],
        "diff": ["diff", old, new],
        "standard": ["diff", benchmark, tested, "--standard", "L1"],
        "hostile": ["report", before, after],
        "hostile-diff": ["diff", before, after],
    }
    for name, words in pages.items():
        assert opcheck(*words, "-o", folder / f"{name}.html").err == ""
    return folder

"""What is drawn from a spec, and that a drawn case survives being saved."""

from dataclasses import replace

from opcheck.capture.saving import save
from opcheck.cases.codec import decode, encode
from opcheck.cases.data.tensors import digest, make_cotangent, make_inputs
from opcheck.cases.expand.specs import expand
from opcheck.core.traits import Tolerance
from opcheck.fuzz.draw.stream import Stream
from opcheck.spec.load import load_file, load_specs, parse_spec


def drawn(spec, count, seed=0, dtypes=()):
    stream = Stream(parse_spec(spec), seed, dtypes)
    return [case for number in range(count) if (case := stream.case(number))]


def shape_of(case):
    return case.inputs[0][1].shape


def read_back(path, case):
    save(path, case, ["a comment\nop: torch.abs"])
    (spec,) = load_file(path)
    (read,) = expand(spec)
    return read


def test_a_case_depends_only_on_the_seed_and_its_number():
    spec = {"op": "torch.add", "family": "binary"}
    forwards = [case.id for case in drawn(spec, 20, seed=5)]
    stream = Stream(parse_spec(spec), 5)
    assert [stream.case(number).id for number in reversed(range(20))] == forwards[::-1]
    assert len({*forwards, *(case.id for case in drawn(spec, 20, seed=6))}) == 40


def test_rows_come_in_every_band_rank_and_layout():
    cases = drawn({"op": "torch.softmax", "family": "rows"}, 400)
    rows = {shape_of(case)[case.args[1]] for case in cases if shape_of(case) and case.derived == "fuzz"}
    assert {row.bit_length() for row in rows if row & (row - 1)} >= set(range(2, 15))
    assert {len(shape_of(case)) for case in cases} >= set(range(1, 7))
    assert any(0 in shape_of(case) for case in cases) and max(case.numel for case in cases) < 600_000
    assert {case.inputs[0][1].layout for case in cases} >= {"sliced", "transposed", "padded", "permuted"}
    assert "offset" not in {case.inputs[0][1].layout for case in cases if case.derived == "fuzz"}
    assert len({case.cotangent for case in cases}) > 8 and len({case.backward for case in cases}) == 3


def test_numbers_lie_between_and_around_the_listed_ones():
    options = {"alpha": [0.5, 2.0], "p": [0.1, 0.8], "steps": [2, 9], "dim": [0, 3]}
    spec = {"op": "torch.neg", "args": [{"shape": [11, 13, 17, 19]}], "options": options}
    cases = [case for case in drawn(spec, 200) if case.derived == "fuzz"]
    alphas, ps, steps, dims = ({c.kwargs[name] for c in cases if name in c.kwargs} for name in options)
    assert 0.125 <= min(alphas) < 0.5 and 2 < max(alphas) <= 8 and any(1.1 < a < 1.4 for a in alphas)
    assert len(ps) > 30 and min(ps) > 0 and max(ps) <= 1
    assert steps == set(range(2, 11)) and dims == {0, 3}


def test_exclude_axes_and_dtypes_hold():
    spec = {
        "op": "torch.neg",
        "dtypes": ["floats"],
        "args": [{"shape": [5, 8, 7]}],
        "options": {"mode": ["a", "b"]},
        "axes": {"fixed": [5], "limits": [{"sizes": 8, "least": 4, "most": 400, "multiple": 4}]},
        "exclude": [{"mode": "a", "layout": "sliced"}, {"mode": "b", "dtype": "float16"}, {"tag": "single"}],
    }
    cases = [case for case in drawn(spec, 200, dtypes=["float16", "float64"]) if case.derived == "fuzz"]
    assert {case.dtype for case in cases} == {"float16", "float64"}
    first, second, third = map(set, zip(*map(shape_of, cases), strict=True))
    assert first == {5} and len(second) > 15 and second <= set(range(4, 401, 4)) and 1 not in third
    met = {(c.kwargs.get("mode"), fact) for c in cases for fact in (c.dtype, c.inputs[0][1].layout)}
    assert {("a", "float16"), ("a", "offset"), ("b", "float64"), (None, "sliced")} <= met
    assert not met & {("a", "sliced"), ("a", "padded"), ("b", "float16")}


def test_an_output_stays_bounded_though_the_inputs_are_small():
    cases = drawn({"op": "torch.outer", "family": "contraction", "args": [{"shape": 5}, {"shape": 7}]}, 150)
    sizes = [case.args[0].numel * case.args[1].numel for case in cases]
    assert 2**18 < max(sizes) <= 2**21 and any(case.aliases for case in cases)


def test_an_axis_keeps_its_length_if_a_written_offset_ends_it():
    args = [{"shape": [19, 7]}, {"values": [0, 4, 19], "dtype": "int64"}]
    cases = drawn({"op": "torch.tensor_split", "cases": [{"args": args}]}, 20)
    rows, columns = map(set, zip(*map(shape_of, cases), strict=True))
    assert rows == {19} and len(columns) > 10


def test_a_written_case_is_resized_and_an_invalid_one_left_out():
    valid, invalid = {"args": [{"shape": [6, 9]}, 1]}, {"args": [{"shape": [6]}, 4], "raises": True}
    cases = drawn({"op": "torch.cumsum", "cases": [valid, invalid]}, 30)
    assert len(set(map(shape_of, cases))) > 20 and {case.args[1] for case in cases} == {1}
    assert Stream(parse_spec({"op": "torch.cumsum", "cases": [invalid]}), 0).is_empty


def test_a_saved_case_is_the_same_case_across_the_catalog(tmp_path):
    streams = [stream for spec in load_specs()[::4] if not (stream := Stream(spec, 0)).is_empty]
    for number, stream in enumerate(streams):
        case = stream.case(number)
        read = read_back(tmp_path / "case.yaml", case)
        assert (read.id, read.traits, read.tolerance) == (case.id, case.traits, case.tolerance)


def test_a_saved_case_keeps_its_values_and_its_text_under_any_seed(tmp_path):
    case = next(case for case in drawn({"op": "torch.exp", "family": "unary"}, 20) if case.numel > 8)
    words = 'a: "b" #c \N{GRINNING FACE}\x85\n- 算子'
    read = read_back(tmp_path / "case.yaml", replace(case, spec=words, tolerance=Tolerance(words, rtol=1e-9)))
    assert (read.spec, read.tolerance.reason, read.tolerance.rtol) == (words, words, 1e-9)

    def values(call, seed):
        return digest([*make_inputs(call, seed), make_cotangent(call, seed, 0, (9,), "float32")])

    assert values(case, 1) == values(read, 2) == values(decode(encode(read)), 3)
    assert values(replace(read, seed=None), 1) != values(replace(read, seed=None), 2)

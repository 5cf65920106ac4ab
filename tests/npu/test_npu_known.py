"""The known issues that ship for torch_npu: they cover its departures from torch, and nothing else."""

import sys

from click.testing import CliRunner
from on_npu import configure, on_npu

from opcheck.backends.registry import describe_environment, open_backend
from opcheck.cases.expand.specs import expand
from opcheck.cli.known import command
from opcheck.core.settings import Settings
from opcheck.judge.trial import Trial
from opcheck.report.known import KnownIssues, shipped
from opcheck.report.known.file import read_entries
from opcheck.spec.load import load_specs

F = "torch.nn.functional"
GELU = next(entry for entry in read_entries(shipped.PATH) if entry.op.matches(f"{F}.gelu"))


def cases_of(op, *suites, level="standard", dtypes=("float32",)):
    specs = (spec for spec in load_specs(suites=suites) if spec.op == f"{F}.{op}")
    return [case for spec in specs for case in expand(spec, level, dtypes)]


def marked(case, backend, only=None):
    """`only` keeps that one check, for an operator whose kernels compute nothing here."""
    result = Trial(case, Settings()).judge(backend)
    if only:
        result.checks = [check for check in result.checks if check.name == only]
    assert any(check.status == "mismatch" for check in result.checks), case.id
    return KnownIssues.load("torch_npu").mark(result, describe_environment([backend.info])).known


@on_npu()
def test_the_departures_are_real_and_hide_no_other_fault():
    backend = open_backend("npu", {})
    for rank in (1, 2, 3):
        case = next(c for c in cases_of(f"max_pool{rank}d", "layers") if c.kwargs == {"return_indices": True})
        assert marked(case, backend, "output[1]") and not marked(case, backend)
    case = cases_of("binary_cross_entropy_with_logits", "losses")[0]
    assert marked(case, backend, "grad[1]") and not marked(case, backend, "grad[0]")

    gelu = cases_of("gelu", "activations")
    assert "tanh form" in marked(gelu[0], backend)
    tanh = next(case for case in gelu if case.kwargs == {"approximate": "tanh"})
    assert Trial(tanh, Settings()).judge(backend).status == "pass"
    configure(aclnnGelu="wrong")
    assert not marked(tanh, backend)


@on_npu()
def test_gelu_is_not_excused_where_it_honours_its_argument():
    versions = open_backend("npu", {}).info.versions
    assert not GELU.outside_range(versions) and GELU.outside_range(versions | {"soc": "260"})
    sys.modules["torch_npu"].npu.use_compatible_impl(True)
    assert GELU.outside_range(open_backend("npu", {}).info.versions)


def test_the_gelu_entry_selects_exactly_the_erf_form():
    for case in cases_of("gelu", "activations", level="full", dtypes=()):
        assert GELU.case.matches(case.id) == (case.kwargs.get("approximate") != "tanh"), case.id


def test_it_can_start_a_file_of_ones_own(tmp_path):
    assert CliRunner().invoke(command, ["torch_npu", "-o", str(tmp_path / "mine.yaml")]).exit_code == 0
    entries = read_entries(tmp_path / "mine.yaml")
    assert entries and all("Source: " in entry.reason and "torch_npu" in entry.versions for entry in entries)

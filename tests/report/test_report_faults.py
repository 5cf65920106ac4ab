"""A failure that has no size is named, in every format, and never shown as an error in ULP."""

import csv
import io

import pytest
from report.samples import check, opcheck, report, result, save

from opcheck.report.findings import fault_of, sweep_line
from opcheck.report.model import Check, Sweep, Worst


def failing(cause, expected, got, max_ulp=0.0, ulp=None):
    return Check("output", "mismatch", 0.0, max_ulp, cause, worst=Worst([0], expected, got, {}, ulp, 1e-6))


UNSIZED = {
    "NaN": failing("non-finite", 1.0, "nan"),
    # As an older report has an overflow: its distance from the largest float32 is in `max_ulp`.
    "infinite": failing("non-finite", 132.0, "inf", 2.23e43),
    "should be NaN": failing("non-finite", "nan", 1.0),
    "should be infinite": failing("value", "(inf+0j)", "(1+2j)", 5.0, 5.0),
    "wrong sign of zero": failing("zero-sign", -0.0, 0.0, ulp=0.0),
    "depends on position": failing("position", 0.0, 1.0),
    "wrong shape": Check("output", "mismatch", 0.0, 0.0, "shape"),
}


@pytest.mark.parametrize("fault", UNSIZED)
def test_no_format_gives_it_a_size(tmp_path, fault):
    assert fault_of(UNSIZED[fault]) == fault
    old = save(tmp_path / "old.json", report(result(check("output", "mismatch", 900))))
    new = save(tmp_path / "new.json", report(result(UNSIZED[fault])))
    for form in ("table", "markdown", "junit"):
        out = opcheck("report", new, "--format", form).out
        assert "ULP" not in out and (fault in out or "(shape)" in out)
    assert "largest error" not in opcheck("diff", old, new).out
    (row,) = csv.DictReader(io.StringIO(opcheck("report", new, "--format", "csv").out))
    assert (row["output_max_ulp"], row["output_max_abs"], row["cause"]) == ("", "", UNSIZED[fault].cause)


def test_a_wrong_value_keeps_its_size():
    assert fault_of(check("output", "mismatch", 900)) is fault_of(check()) is None


def test_a_sweep_says_where_it_is_not_finite():
    sweep = Sweep(4, 0.5, 0.0, 1.0, [(9.0, 9.0)], [(1.0, 0.0), (9.0, None)])
    assert sweep_line(sweep, "float32") == "4 inputs, 50.00% correctly rounded, NaN or infinity wrong at 9.0"
    sweep.worst_ulp = 3.0
    assert sweep_line(sweep, "float32").endswith("wrong at 9.0, otherwise worst 3 ULP at 1.0")

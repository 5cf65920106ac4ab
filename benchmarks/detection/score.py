"""Scores opcheck's rule, and the two that people use today, on kernels whose truth is known.

All three rules see the same cases: the built-in catalog at the default level. A fault counts as caught
if its operator is flagged for wrong numbers while torch's own kernel, under the same rule, is not.
"""

import argparse
import json
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).parent
FAULTY = [HERE / "faulty_elementwise.py", HERE / "faulty_structured.py"]
HONEST = HERE / "honest.py"
WRONG = {"mismatch", "imprecise"}
BROKEN = {"error", "crash", "timeout"}


def statuses(kernels, rule, scratch):
    """The statuses seen for each operator."""
    report = scratch / "report.json"
    command = [sys.executable, "-m", "opcheck", "run", "--backend", kernels, "--tolerance", rule]
    done = subprocess.run([*command, "--json", report, "--exit-zero"], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    seen = {}
    for result in json.loads(report.read_text())["results"]:
        seen.setdefault(result["op"], set()).add(result["status"])
    return seen


def score(rule, scratch):
    """Operators missed, of how many; and honest ones flagged, of how many."""
    missed, faults = [], 0
    for path in FAULTY:
        names = list(runpy.run_path(str(path))["KERNELS"])
        control = scratch / "control.py"
        control.write_text(
            "import torch\nKERNELS = {" + ", ".join(f"{name!r}: {name}" for name in names) + "}\n"
        )
        own, faulty = statuses(control, rule, scratch), statuses(path, rule, scratch)
        missed += [name for name in names if not faulty[name] & WRONG or own[name] & WRONG]
        faults += len(names)
    honest = statuses(HONEST, rule, scratch)
    alarms = [name for name, seen in honest.items() if seen & (WRONG | BROKEN) or "pass" not in seen]
    return missed, faults, alarms, len(honest)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rules", nargs="*", default=["opcheck", "torch", "torch_npu"])
    print("| Rule | Faults caught | Honest kernels flagged |\n|---|---|---|")
    details = []
    with tempfile.TemporaryDirectory() as scratch:
        for rule in parser.parse_args().rules:
            missed, faults, alarms, honest = score(rule, Path(scratch))
            print(
                f"| `{rule}` | {faults - len(missed)} of {faults} | {len(alarms)} of {honest} |", flush=True
            )
            details += [f"{rule} missed: {' '.join(missed)}", f"{rule} flagged: {' '.join(alarms)}"]
    print("", *details, sep="\n")


if __name__ == "__main__":
    main()

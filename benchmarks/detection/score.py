"""Scores opcheck's rule, and the two that people use today, on kernels whose truth is known.

All three rules see the same cases: the built-in catalog at the default level. A fault counts as caught if
some case is flagged for wrong numbers in which torch's own kernel, under the same rule, is not. An honest
kernel counts as flagged if any of its cases is a finding, or if none passes.
"""

import argparse
import json
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).parent
RULES = ("opcheck", "torch", "torch_npu")
#: Each set's column heading and files.
SETS = {
    "faulty": ("Faults caught", ["faulty_elementwise.py", "faulty_structured.py"]),
    "stranger": ("Reported faults caught", ["stranger/calls.py", "stranger/tensors.py"]),
    "honest": ("Honest kernels flagged", ["honest.py"]),
    "accelerator": ("Accelerator-style kernels flagged", ["accelerator.py"]),
}
FAULTY = ("faulty", "stranger")
WRONG = {"mismatch", "imprecise"}
BROKEN = {"error", "crash", "timeout"}


def results(kernels, flags, scratch):
    report = scratch / "report.json"
    command = [sys.executable, "-m", "opcheck", "run", "--backend", kernels, *flags]
    done = subprocess.run([*command, "--json", report, "--exit-zero"], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(report.read_text())["results"]


def missed(path, names, flags, scratch):
    control = scratch / "control.py"
    control.write_text("import torch\nKERNELS = {" + ", ".join(f"{name!r}: {name}" for name in names) + "}\n")
    excluded = {result["case"] for result in results(control, flags, scratch) if result["status"] in WRONG}
    caught = {
        result["op"]
        for result in results(path, flags, scratch)
        if result["status"] in WRONG and result["case"] not in excluded
    }
    return [name for name in names if name not in caught]


def flagged(path, names, flags, scratch):
    seen = {name: set() for name in names}
    for result in results(path, flags, scratch):
        seen[result["op"]].add(result["status"])
    return [name for name in names if seen[name] & (WRONG | BROKEN) or "pass" not in seen[name]]


def score(name, flags, scratch):
    """A set's cell of the table, and the operators that the rule got wrong."""
    wrong, total = [], 0
    for file in SETS[name][1]:
        operators = list(runpy.run_path(str(HERE / file))["KERNELS"])
        wrong += (missed if name in FAULTY else flagged)(HERE / file, operators, flags, scratch)
        total += len(operators)
    return f"{total - len(wrong) if name in FAULTY else len(wrong)} of {total}", wrong


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rules", nargs="*", metavar="RULE", help=f"of {', '.join(RULES)}; by default all")
    parser.add_argument("--set", action="append", choices=SETS, help="only this set; can be repeated")
    parser.add_argument("--level", default="standard", help="as for opcheck run")
    parser.add_argument("--jobs", help="as for opcheck run")
    options = parser.parse_args()
    if unknown := [rule for rule in options.rules if rule not in RULES]:
        parser.error(f"no rule {unknown[0]!r}; the rules are {', '.join(RULES)}")
    sets = options.set or list(SETS)
    flags = ["--level", options.level, *(["--jobs", options.jobs] if options.jobs else [])]

    print("| Rule |", " | ".join(SETS[name][0] for name in sets), "|")
    print("|---" * (len(sets) + 1) + "|", flush=True)
    details = []
    with tempfile.TemporaryDirectory() as scratch:
        for rule in options.rules or RULES:
            scores = {name: score(name, [*flags, "--tolerance", rule], Path(scratch)) for name in sets}
            print(f"| `{rule}` |", " | ".join(cell for cell, _ in scores.values()), "|", flush=True)
            for name, (_, wrong) in scores.items():
                details.append(
                    f"{rule}, {name}, {'missed' if name in FAULTY else 'flagged'}: {' '.join(wrong)}"
                )
    print("", *details, sep="\n")


if __name__ == "__main__":
    main()

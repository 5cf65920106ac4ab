"""Sets up the real torch_npu wheel on stand-ins for CANN's libraries, and prints the shell's environment.

    eval "$(.venv/bin/python tests/cann/build.py)"
    .venv/bin/opcheck backends npu

Both go into a folder of the virtual environment that is on no path, so torch_npu loads nowhere else.
stand_in.h says how to choose the chip and how to make a kernel misbehave.
"""

import fcntl
import hashlib
import os
import re
import shlex
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

SOURCES = Path(__file__).parent
RELEASE = version("torch").partition("+")[0]
ROOT = Path(sys.prefix, f"torch_npu-{RELEASE}")
SITE = ROOT / "site"

#: One library holds everything, and has all of these names.
LIBRARIES = (
    "ascendcl",
    "opapi",
    "nnopbase",
    "acl_op_compiler",
    "acl_tdt_channel",
    "ge_runner",
    "graph",
    "hccl",
    "atb",
)
#: torch_npu looks these up by name, and needs no more of them than success.
OPTIONAL = (
    "aclSetCompileopt",
    "aclrtCtxSetSysParamOpt",
    "aclrtSetSysParamOpt",
    "aclrtGetSysParamOpt",
    "aclrtSetStreamFailureMode",
    "aclrtSetOpWaitTimeout",
    "aclrtSetOpExecuteTimeOut",
    "aclrtSetDeviceSatMode",
    "aclrtSetStreamOverflowSwitch",
    "aclrtDestroyStreamForce",
    "aclrtGetLastError",
    "aclrtPeekAtLastError",
    "HcclSetConfig",
)


def install_wheel():
    if not SITE.exists():
        partial = ROOT / "partial"
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--upgrade"]
        subprocess.run([*pip, "--target", partial, f"torch-npu=={RELEASE}"], check=True, stdout=sys.stderr)
        partial.rename(SITE)


def lacking():
    """Why the wheel cannot run here, if it cannot."""
    if not SITE.exists():
        return "the torch_npu wheel is not set up; run tests/cann/build.py"
    return next((f"there is no {tool}" for tool in ("gcc", "nm") if not shutil.which(tool)), None)


def environment():
    """The variables under which torch_npu runs. The stand-ins are built if their sources have changed."""
    files = sorted(path for path in SOURCES.iterdir() if path.is_file())
    home = ROOT / f"cann-{hashlib.sha256(b''.join(map(Path.read_bytes, files))).hexdigest()[:12]}"
    with open(ROOT / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        # The last folder that a build makes.
        if not (home / "opp").exists():
            _build(home)
    paths = {"PYTHONPATH": SITE, "LD_LIBRARY_PATH": home / "lib"}
    return {
        **{key: os.pathsep.join(filter(None, (str(path), os.getenv(key)))) for key, path in paths.items()},
        "ASCEND_HOME_PATH": str(home),
        "ASCEND_OPP_PATH": str(home / "opp"),
    }


def _build(home):
    shutil.rmtree(home, ignore_errors=True)
    (home / "lib").mkdir(parents=True)
    written = [home / path.with_suffix(".o").name for path in SOURCES.glob("*.c")]
    subprocess.run(["gcc", "-c", "-fPIC", "-O2", "-Wall", *SOURCES.glob("*.c")], cwd=home, check=True)
    (home / "idle.c").write_text(_idle_functions(_symbols("--defined-only", *written)))
    library = home / "lib" / "libstand_in.so"
    subprocess.run(["gcc", "-shared", "-fPIC", "-o", library, home / "idle.c", *written, "-lm"], check=True)
    for name in LIBRARIES:
        library.with_name(f"lib{name}.so").symlink_to(library.name)
    for folder in ("compiler", "runtime", "opp"):
        (home / folder).mkdir()


def _idle_functions(written):
    """C source for all else that the wheel calls. These kernels can fail, and compute nothing."""
    binary = SITE / "torch_npu" / "lib" / "libtorch_npu.so"
    linked = _symbols("--dynamic", "--undefined-only", binary)
    calls = {name for name in linked if re.match(r"acl|Msprof|rt[A-Z]", name)} | set(OPTIONAL)
    names = {
        name.decode() for name in re.findall(rb"\0(aclnn\w+)GetWorkspaceSize(?=\0)", binary.read_bytes())
    }
    # Without it, torch_npu casts between formats with a legacy kernel, which aclop.c has.
    names.discard("aclnnNpuFormatCast")
    lines = ["int plan(const char *), launch(const char *);"]
    lines += [f"int {name}(void) {{ return 0; }}" for name in sorted(calls - written)]
    for name in sorted(names - written):
        lines.append(f'int {name}GetWorkspaceSize(void) {{ return plan("{name}"); }}')
        lines.append(f'int {name}(void) {{ return launch("{name}"); }}')
    return "\n".join(lines)


def _symbols(*arguments):
    return set(subprocess.check_output(["nm", "--format=just-symbols", *arguments], text=True).split())


if __name__ == "__main__":
    install_wheel()
    if reason := lacking():
        sys.exit(reason)
    print("export", *(f"{key}={shlex.quote(value)}" for key, value in environment().items()))

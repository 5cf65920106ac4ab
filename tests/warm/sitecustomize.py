"""Spares each command that a test starts the import of torch, which is most of what a small run costs.

conftest.py puts this folder on PYTHONPATH. A Python that was started as opcheck's fork server then hands its
code, folder, environment and descriptors to template.py, and only waits for the copy that runs in its place.
Each command still gets a fork server of its own. Without OPCHECK_TESTS_WARM, it starts as it does for a user.
"""

import os
import sys

#: These are read as libraries load, so each setting of them needs a template of its own.
READ_EARLY = ("LD_", "ATEN_", "MKL_", "DNNL_", "ONEDNN_", "PYTHONHASHSEED")


def hand_over(folder):
    import fcntl
    import json
    import socket
    import subprocess
    import zlib

    early = sorted(item for item in os.environ.items() if item[0].startswith(READ_EARLY))
    address = os.path.join(folder, str(zlib.crc32(repr(early).encode())))
    with open(f"{address}.lock", "w") as lock, socket.socket(socket.AF_UNIX) as listener:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not os.path.exists(address):
            listener.bind(address)
            listener.listen()
            subprocess.Popen(
                [sys.executable, os.path.join(os.path.dirname(__file__), "template.py")],
                stdin=listener,
                cwd=folder,
                env={key: value for key, value in os.environ.items() if key != "PYTHONPATH"},
                start_new_session=True,
            )
    _, _, code, *arguments = sys.orig_argv
    passed = [1, 2, int(arguments[-1])]
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(address)
        socket.send_fds(connection, [b"."], passed)
        os.close(passed[-1])
        connection.sendall(json.dumps([code, arguments, os.getcwd(), dict(os.environ)]).encode() + b"\n")
        connection.recv(1)
    os._exit(0)


if "OPCHECK_TESTS_WARM" in os.environ and "forkserver import serve" in "".join(sys.orig_argv[2:3]):
    hand_over(os.environ["OPCHECK_TESTS_WARM"])

"""Loads what a fork server loads, then forks one for each request from sitecustomize.py."""

import importlib
import json
import os
import select
import signal
import socket
import sys

import psutil

from opcheck.backends.process import prepare_process
from opcheck.runner.workers import forkserver


def become_server(connection):
    os.setsid()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    # The process that waits for this one must not wait for its workers too.
    os.register_at_fork(after_in_child=connection.close)
    _, (output, errors, parent), _, _ = socket.recv_fds(connection, 1, 3)
    with connection.makefile("rb") as file:
        code, arguments, folder, environment = json.loads(file.readline())
    for source, target in ((os.open(os.devnull, os.O_RDONLY), 0), (output, 1), (errors, 2)):
        os.dup2(source, target)
        os.close(source)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    sys.argv = ["-c", *arguments[:-1], str(parent)]
    importlib.invalidate_caches()
    exec(code, {})


def main():
    listener, folder = socket.socket(fileno=0), os.getcwd()
    prepare_process()
    # A judge's first dispatch mode loads it, and so does torch_npu.
    importlib.import_module("torch._dynamo")
    forkserver._preload()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while os.path.isdir(folder) and psutil.pid_exists(int(os.environ["OPCHECK_TESTS_PID"])):
        if select.select([listener], [], [], 1)[0]:
            connection, _ = listener.accept()
            if os.fork() == 0:
                listener.detach()
                become_server(connection)
            connection.close()
    os._exit(0)


main()

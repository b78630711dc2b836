"""The throughput that Java, Python, Go and PostgreSQL lose while traced."""
import contextlib
import functools
import os
import subprocess
import time

import servers
from harness import ROOT, TARGETS, running, scratch
from measure import tracing
from throughput import WIDEST_MARGIN, compare

HERE = ROOT / "tests" / "bench"
SECONDS = 45
WARM_UP_S = 3


def ask(process, question=""):
    print(question, file=process.stdin, flush=True)
    return int(process.stdout.readline())


@contextlib.contextmanager
def ledger(*command):
    with running(*command, stdin=subprocess.PIPE) as process:
        yield process.pid, functools.partial(ask, process)


def go():
    subprocess.run(["go", "build", "-o", scratch() / "ledger", HERE / "ledger.go"], check=True,
                   env={**os.environ, "GOCACHE": str(scratch() / "go-cache")})
    return ledger(scratch() / "ledger")


@contextlib.contextmanager
def postgresql():
    with servers.postgresql() as server, subprocess.Popen(
            servers.psql(server.socket), text=True, stdin=subprocess.PIPE,
            stdout=subprocess.PIPE) as client:
        yield server.pid, functools.partial(ask, client, "select txid_current();")


RUNTIMES = {"Java": lambda: ledger("/usr/bin/java", HERE / "Ledger.java"),
            "Python": lambda: ledger("/usr/bin/python3", TARGETS / "ledger.py"),
            "Go": go, "PostgreSQL": postgresql}


def main(only=None, seconds=SECONDS):
    rows = []
    for name in [only] if only else RUNTIMES:
        print(name)
        with RUNTIMES[name]() as (pid, count):
            time.sleep(WARM_UP_S)
            lost = compare("sched", pid, count, tracing, float(seconds), WIDEST_MARGIN)
        rows.append((f"Throughput lost by {name}", lost))
    return rows

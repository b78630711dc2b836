"""On MariaDB under load: how soon whylock starts and reports, and `stacks` beside its peers."""
import os
import subprocess
import time

import servers
from harness import WHYLOCK
from measure import APART, spread, tracing

ROUNDS = 11


def seconds(*command):
    began = time.monotonic()
    subprocess.run([str(word) for word in command], capture_output=True, check=False, **APART)
    return time.monotonic() - began


def main():
    times = {}
    with servers.mariadb() as server:
        dumpers = {
            "whylock stacks": [WHYLOCK, "stacks", "-p", server.pid],
            "eu-stack": ["eu-stack", "-p", server.pid],
            "gdb, thread apply all bt": ["gdb", "-nx", "-batch",
                                         "-iex", "set debuginfod enabled off",
                                         "-ex", "thread apply all bt", "-p", server.pid],
        }
        for _ in range(ROUNDS):
            began = time.monotonic()
            with tracing(server.pid, os.devnull):
                times.setdefault("start to first event", []).append(time.monotonic() - began)
                time.sleep(2)
                ended = time.monotonic()
            times.setdefault("end of trace to report", []).append(time.monotonic() - ended)
            for name, command in dumpers.items():
                times.setdefault(name, []).append(seconds(*command))
    for name, values in times.items():
        print(f"{name:28}{spread(values, ' s', 3)}")

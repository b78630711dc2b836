"""The throughput that real servers lose while traced, in windows that alternate on one server."""
import pathlib
import statistics
import subprocess
import time

import servers
from harness import WHYLOCK
from measure import empty_hooks, peer, spread, tracing

PAIRS = 32
WINDOW_S = 0.8


def reads(server):
    """db_bench reads a block per cache miss, and wrk reads once per response."""
    counters = pathlib.Path(f"/proc/{server.load.pid}/io").read_text()
    return int(counters.split("syscr:")[1].split()[0])


def questions(server):
    return int(subprocess.check_output(["mariadb", "--no-defaults", "-S", server.socket, "-Ne",
                                        "show global status like 'Questions'"]).split()[1])


def rate(server, count):
    before, began = count(server), time.monotonic()
    time.sleep(WINDOW_S)
    return (count(server) - before) / (time.monotonic() - began)


def whylock(server):
    return tracing(server.pid)


def floor(_):
    return empty_hooks()


def whylock_syscalls(server):
    return peer(WHYLOCK, "syscalls", "-d", 60, "-p", server.pid, settle_s=0.2)


def strace(server):
    return peer("strace", "-f", "-c", "-p", server.pid, settle_s=0.1)


def compare(name, server, count, attach, pairs):
    plain, lost = [rate(server, count)], []
    for _ in range(pairs):
        with attach(server):
            time.sleep(0.3)  # past the first unwinding of each library
            traced = rate(server, count)
        plain.append(rate(server, count))
        lost.append(100 * (1 - traced / statistics.mean(plain[-2:])))
    noise = 100 * statistics.stdev(plain) / statistics.mean(plain)
    error = 2 * statistics.stdev(lost) / pairs ** 0.5
    print(f"{name:15}{attach.__name__:18}lost {spread(lost, '%', 1)}; mean "
          f"{statistics.mean(lost):.1f}% +- {error:.1f}; untraced windows vary by {noise:.1f}%")


def main():
    syscalls = {whylock_syscalls: PAIRS, strace: 3}
    for start, count, others in ((servers.rocksdb, reads, {}), (servers.trafficserver, reads, {}),
                                 (servers.mariadb, questions, syscalls)):
        with start() as server:
            time.sleep(1)
            for attach, pairs in {whylock: PAIRS, floor: PAIRS, **others}.items():
                compare(start.__name__, server, count, attach, pairs)

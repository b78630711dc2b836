"""The throughput that real servers lose while traced, in windows that alternate on one server."""
import pathlib
import statistics
import subprocess
import time

import servers
from measure import spread, tracing

PAIRS = 16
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


def traced_rate(server, count):
    with tracing(server.pid):
        time.sleep(0.3)  # past the first unwinding of each library
        return rate(server, count)


def main():
    for start, count in ((servers.rocksdb, reads), (servers.mariadb, questions),
                         (servers.trafficserver, reads)):
        with start() as server:
            time.sleep(1)
            plain, lost = [rate(server, count)], []
            for _ in range(PAIRS):
                traced = traced_rate(server, count)
                plain.append(rate(server, count))
                lost.append(100 * (1 - traced / statistics.mean(plain[-2:])))
        noise = 100 * statistics.stdev(plain) / statistics.mean(plain)
        error = 2 * statistics.stdev(lost) / PAIRS ** 0.5
        print(f"{start.__name__:15}lost {spread(lost, '%', 1)}; mean {statistics.mean(lost):.1f}% "
              f"+- {error:.1f}; untraced windows vary by {noise:.1f}%")

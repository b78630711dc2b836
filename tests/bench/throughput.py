"""The throughput that real servers lose while traced.

One server is traced again and again. A virtual machine drifts in speed by the second, so each pair
is the last moment of a trace and the first one after it."""
import contextlib
import pathlib
import random
import statistics
import subprocess
import time

import servers
from measure import cpu_seconds, margin, perf_peers, tracing

WINDOW_S = 0.2
SETTLE_S = 1  # on average; the first unwinding in each library is over by then
FREEING_S = 0.1  # for the kernel to free the maps
SECONDS = 110  # for whylock on each server, and up to three times that while the margin is too wide
PEER_SECONDS = 15
WIDEST_MARGIN = 2


@contextlib.contextmanager
def reads(server):
    """db_bench reads a block per cache miss, and wrk reads once per response."""
    counters = pathlib.Path(f"/proc/{server.load.pid}/io")
    yield lambda: int(counters.read_text().split("syscr:")[1].split()[0])


@contextlib.contextmanager
def questions(server):
    def count():
        print("show global status like 'Questions';", file=client.stdin, flush=True)
        return int(client.stdout.readline().split()[1])

    with subprocess.Popen(["mariadb", "--no-defaults", "-S", server.socket, "-Nn"], text=True,
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as client:
        yield count


SERVERS = {"rocksdb": ("RocksDB", reads), "mariadb": ("MariaDB", questions),
           "trafficserver": ("Traffic Server", reads)}


def rate(count):
    before, began = count(), time.monotonic()
    time.sleep(WINDOW_S)
    return (count() - before) / (time.monotonic() - began)


def compare(name, pid, count, attach, seconds, widest):
    began = time.monotonic()
    plain, gaps, own = [], [], []
    while len(gaps) < 10 or time.monotonic() - began < seconds * (
            1 + 2 * (100 * margin(gaps) / statistics.mean(plain) >= widest)):
        with attach(pid) as tracer:
            time.sleep(SETTLE_S * random.uniform(0.5, 1.5))
            before = cpu_seconds(tracer.pid)
            traced = rate(count)
            own.append(100 * (cpu_seconds(tracer.pid) - before) / WINDOW_S)
        time.sleep(FREEING_S)
        plain.append(rate(count))
        gaps.append(plain[-1] - traced)
    percent = 100 / statistics.mean(plain)
    lost = f"{name} {percent * statistics.mean(gaps):.1f}% ± {percent * margin(gaps):.1f}"
    print(f"  {lost} over {len(gaps)} pairs; own CPU {statistics.mean(own):.1f}% of one; "
          f"untraced windows vary by {percent * statistics.stdev(plain):.1f}%")
    return lost


def main(only=None, seconds=SECONDS):
    rows, peers = [], perf_peers()
    for name in [only] if only else SERVERS:
        title, counter = SERVERS[name]
        print(title)
        with getattr(servers, name)() as server, counter(server) as count:
            time.sleep(1)
            results = [compare("sched", server.pid, count, tracing, float(seconds), WIDEST_MARGIN)]
            results += [compare(peer, server.pid, count, attach, PEER_SECONDS, float("inf"))
                        for peer, attach in peers.items()]
        rows.append((f"Throughput lost by {title}", "; ".join(results)))
    return rows

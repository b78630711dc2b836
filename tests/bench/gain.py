"""The gain that whylock predicts, against the gain that the fix brings."""
import contextlib
import functools
import statistics

import servers
from harness import PATIENCE_S, build, report, running

ROUNDS = 3
SECONDS = 1
SLACK = 1.2
# Not "openssl", whose fix saves work as well as contention.
FORMS = ["thinking", "background", "serial", "half", "brief", "spinning", "file", "semaphore",
         "pool", "sqlite", "rand"]
LOCKBOUND = ["file", "spin", "semaphore", "pool", "inside"]


@contextlib.contextmanager
def form(program, name, seconds, fixed):
    with running(program, name, seconds, *["fixed"] * fixed) as process:
        yield process.pid, lambda: float(process.communicate(timeout=PATIENCE_S)[0].split()[0])


@contextlib.contextmanager
def rocksdb(threads, seconds, fixed):
    with servers.rocksdb(shard_bits=6 * fixed, seconds=seconds, threads=threads) as server:
        yield server.pid, lambda: servers.throughput(server.finish())


def rate(start, fixed):
    with start(SECONDS, fixed) as (_, finish):
        return finish()


def predict(start):
    """For the row that the report opens with."""
    with start(PATIENCE_S, False) as (pid, _):
        result = report("-p", pid, "-d", 2 * SECONDS, "--watch", "none")
    rows = result["locks"][:1] + result["groups"][:1]
    first = max(rows, key=lambda row: row["wait_ns"], default={})
    return first.get("gain"), result["bound_by"]


def compare(name, start):
    gain, bound_by = predict(start)
    gains = [rate(start, True) / rate(start, False) for _ in range(ROUNDS)]
    measured = statistics.median(gains)
    holds = gain and (gain["low"] / SLACK <= measured <= gain["high"] * SLACK and
                      gain["high"] <= 2 * gain["low"])
    bounds = f"{gain['low']:.2f} to {gain['high']:.2f}" if gain else "-"
    print(f"{name:20}{bound_by or '-':6}predicted {bounds:16}measured {measured:.2f} "
          f"({min(gains):.2f} to {max(gains):.2f}){'' if holds else '  MISSED'}")


def main():
    fixable = build("fixable.c", "-lsqlite3", "-lcrypto")
    for name in FORMS:
        compare(name, functools.partial(form, fixable, name))
    for name in LOCKBOUND:
        compare(f"lockbound {name}",
                functools.partial(form, build("lockbound.cc", "-std=c++20"), name))
    for threads in 2, 8:
        compare(f"RocksDB, {threads} threads", functools.partial(rocksdb, threads))

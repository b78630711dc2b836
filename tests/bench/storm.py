"""What each tracer adds to a wait and wake, its own CPU, and what unrelated processes pay."""
import collections
import os
import shutil
import statistics
import subprocess
import time

from harness import ROOT, build, running
from measure import cpu_seconds, empty_hooks, peer, spread, tracing

ROUNDS = 21
BPFTRACE = """
tracepoint:syscalls:sys_enter_futex /pid == $1 && (args->op & 127) == 0/ {
    @start[tid] = nsecs; @word[tid] = args->uaddr; }
tracepoint:syscalls:sys_exit_futex /@start[tid]/ {
    @ns[@word[tid], ustack] = stats(nsecs - @start[tid]); delete(@start[tid]); }
"""


def tracers(pid):
    # With stacks perf writes gigabytes. Discarding them spares the disk, and only flatters perf.
    perf = ["perf", "record", "-N", "-B", "-o", os.devnull, "-p", pid,
            "-e", "syscalls:sys_enter_futex,syscalls:sys_exit_futex"]
    found = {
        "floor": empty_hooks,
        "whylock": lambda: tracing(pid),
        "perf record": lambda: peer(*perf),
        "perf record, DWARF": lambda: peer(*perf, "--call-graph", "dwarf"),
        "bpftrace": lambda: peer("bpftrace", "-e", BPFTRACE, pid, settle_s=1.5),
        "strace -c": lambda: peer("strace", "-f", "-c", "-p", pid, settle_s=0.2),
    }
    if shutil.which("futexctn"):
        found["futexctn"] = lambda: peer("futexctn", "-p", pid)
    return found


def ask(process):
    print(file=process.stdin, flush=True)
    return float(process.stdout.readline())


def main():
    program = build(ROOT / "tests/bench/handoff.c")
    added, others, own = (collections.defaultdict(list) for _ in range(3))
    with running(program, stdin=subprocess.PIPE) as target, \
            running(program, "idle", stdin=subprocess.PIPE) as bystander:
        # A machine's speed drifts, so each figure is set against the untraced ones on both sides.
        plain, plain_other = [ask(target)], [ask(bystander)]
        for _ in range(ROUNDS):
            for name, attach in tracers(target.pid).items():
                with attach() as tracer:
                    before, began = cpu_seconds(tracer.pid), time.monotonic()
                    traced = ask(target)
                    own[name].append(100 * (cpu_seconds(tracer.pid) - before)
                                     / (time.monotonic() - began))
                    traced_other = ask(bystander)
                plain.append(ask(target))
                plain_other.append(ask(bystander))
                added[name].append(traced - statistics.mean(plain[-2:]))
                others[name].append(traced_other - statistics.mean(plain_other[-2:]))
    print(f"untraced: {spread(plain, ' ns', 0)} per wait and wake")
    print(f"{'':20}{'added':28}{'whylock / it':14}{'own CPU':26}others, per syscall")
    for name, values in added.items():
        ratio = statistics.median(added["whylock"]) / statistics.median(values)
        print(f"{name:20}{spread(values, ' ns', 0):28}{ratio:<14.2f}{spread(own[name], '%', 1):26}"
              f"{spread(others[name], ' ns', 0)}")

"""The storm under the tools that trace futex calls."""
import functools
import os
import shutil

from measure import empty_hooks, peer, tracing
from storm import compare

BPFTRACE = """
tracepoint:syscalls:sys_enter_futex /pid == $1 && (args->op & 127) == 0/ {
    @start[tid] = nsecs; @word[tid] = args->uaddr; }
tracepoint:syscalls:sys_exit_futex /@start[tid]/ {
    @ns[@word[tid], ustack] = stats(nsecs - @start[tid]); delete(@start[tid]); }
"""
# With stacks perf writes gigabytes. Discarding them spares the disk, and only flatters perf.
PERF = ["perf", "record", "-N", "-B", "-o", os.devnull,
        "-e", "syscalls:sys_enter_futex,syscalls:sys_exit_futex"]


def main():
    tracers = {
        "empty syscall hooks": lambda _: empty_hooks("sys_enter", "sys_exit"),
        "sched": tracing,
        "bpf": functools.partial(tracing, tracer="bpf"),
        "perf record": lambda pid: peer(*PERF, "-p", pid),
        "perf record, DWARF": lambda pid: peer(*PERF, "--call-graph", "dwarf", "-p", pid),
        "bpftrace": lambda pid: peer("bpftrace", "-e", BPFTRACE, pid, settle_s=1.5),
        "strace -c": lambda pid: peer("strace", "-f", "-c", "-p", pid, settle_s=0.2),
    }
    if shutil.which("futexctn"):
        tracers["futexctn"] = lambda pid: peer("futexctn", "-p", pid)
    compare(tracers)

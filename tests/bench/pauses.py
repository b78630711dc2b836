"""What the default run does to a bystander, and what the watch costs a hot lock."""
import functools
import os
import statistics
import subprocess
import time

from harness import WHYLOCK, report
from measure import APART, spread
from watching import hits, patient, watching

ROUNDS = 7
RUN_S = 2  # every trial lasts as long, since the longest stall grows with the time
WINDOW_S = 0.5
USES_AT = 40  # patient.c counts a lock's uses just after it


def nothing(target):
    return ["true"]


def default_run(target):
    return [WHYLOCK, "-p", target.pid, "-d", 0.5]


def through_gdbserver(target):
    return [WHYLOCK, "-f", target.ranking, "--watch", "gdbserver"]


def plain_gdb(target):
    return ["gdb", "-nx", "-batch", "-iex", "set debuginfod enabled off", "-ex", "bt",
            "-p", target.pid]


def bystander_stall_ms(mode, make_command):
    """The longest that a thread which touches no lock woke late, by its own clock."""
    with patient(f"contended {mode}") as target:
        end = time.monotonic() + RUN_S
        subprocess.run(map(str, make_command(target)), check=True, capture_output=True, **APART)
        time.sleep(max(0, end - time.monotonic()))
        return target.check_unharmed(strays=None)["longest_stall_ns"] / 1e6


def ten_locks_s(mode):
    with patient(mode) as target:
        start = time.monotonic()
        result = report("-f", target.ranking)
        elapsed = time.monotonic() - start
    assert mode == "quiet" or all(hits(lock) for lock in result["locks"])
    return elapsed


def uses_per_s(target):
    def uses():
        with open(f"/proc/{target.pid}/mem", "rb") as memory:
            count = os.pread(memory.fileno(), 8, int(target.locks[0], 16) + USES_AT)
        return int.from_bytes(count, "little"), time.monotonic()

    first, start = uses()
    time.sleep(WINDOW_S)
    last, end = uses()
    return (last - first) / (end - start)


def throughput_lost():
    """In percent, against the windows just before and after. --hits keeps the watch going."""
    with patient("hot") as target:
        before = uses_per_s(target)
        with watching(target, "-m", 4, "--hits", 10000) as run:
            run.await_watch()
            during = uses_per_s(target)
            assert run.is_watching() and hits(run.report()["locks"][0])
        return 100 * (1 - during / statistics.mean([before, uses_per_s(target)]))


def compare(title, unit, trials):
    rounds = [{name: trial() for name, trial in trials.items()} for _ in range(ROUNDS)]
    print(title)
    for name in trials:
        print(f"  {name.replace('_', ' '):20}{spread([one[name] for one in rounds], unit)}")


def main():
    for mode, threads, commands in [
            ("crowd", 522, [nothing, default_run, through_gdbserver, plain_gdb]),
            ("throng", 5022, [nothing, default_run])]:
        compare(f"Longest stall of a bystander among {threads} threads", " ms",
                {how.__name__: functools.partial(bystander_stall_ms, mode, how)
                 for how in commands})
    compare("Time to watch ten locks, whylock's start and report included", " s",
            {name: functools.partial(ten_locks_s, mode) for name, mode in [
                ("busy", "busy"), ("quiet", "quiet"), ("among 5022 threads", "throng")]})
    compare("Throughput lost during the watch", "%", {"hot lock": throughput_lost})

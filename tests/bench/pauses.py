"""How long the watch holds a target up, beside one plain gdb backtrace."""
import functools
import pathlib
import re
import signal
import statistics
import subprocess
import tempfile
import time

import servers
from harness import WHYLOCK, report
from measure import spread
from watching import hits, patient

ROUNDS = 7
PTRACE_STOPPED = 8  # as sched_switch gives the state


def plain_gdb(pid):
    return ["gdb", "-nx", "-batch", "-iex", "set debuginfod enabled off", "-ex", "bt",
            "-p", str(pid)]


def watch(ranking, watcher):
    return [WHYLOCK, "-f", ranking, "--watch", watcher]


def run(command):
    subprocess.run(command, check=True, capture_output=True)


def bystander_stall_ms(mode, make_command):
    """The longest that a thread which touches no lock woke late, by its own clock."""
    with patient(mode) as target:
        run(make_command(target))
        return target.check_unharmed(strays=None)["longest_stall_ns"] / 1e6


def ten_locks_s(watcher):
    with patient() as target:
        start = time.monotonic()
        result = report("-f", target.ranking, "--watch", watcher)
        elapsed = time.monotonic() - start
    assert all(hits(lock) for lock in result["locks"])
    return elapsed


def perf(*arguments):
    return ["perf", *map(str, arguments)]


def events(path, pattern):
    text = subprocess.run(perf("script", "-i", path, "-F", "time,trace", "--ns"), check=True,
                          capture_output=True, text=True).stdout
    return [(float(when), int(tid)) for when, tid in re.findall(r"([\d.]+):.*" + pattern, text)]


def longest_stop_ms(pid, command, directory):
    """The longest stretch in which some thread was in a ptrace stop, by the scheduler's own
    events. That thread may hold the lock, so this bounds what the lock's users lose at a time."""
    stops, wakes, ready = (directory / name for name in ["stops", "wakes", "ready"])
    record = ["record", "-q", "-k", "monotonic", "--no-buildid", "-e"]
    with subprocess.Popen(perf(*record, "sched:sched_switch", "--filter",
                               f"prev_state == {PTRACE_STOPPED}", "-p", pid, "-o", stops, "--",
                               "sh", "-c", 'touch "$0"; exec sleep 600', ready)) as recorder:
        try:
            while not ready.exists() and recorder.poll() is None:
                time.sleep(0.05)
            run(perf(*record, "sched:sched_waking", "-o", wakes, "--", *command))
        finally:
            recorder.send_signal(signal.SIGINT)
    ready.unlink()
    changes = sorted([(*event, True) for event in events(stops, r" prev_pid=(\d+)")] +
                     [(*event, False) for event in events(wakes, r" pid=(\d+)")])
    stopped, since, longest = set(), 0, 0
    for when, tid, stopping in changes:
        if stopped:
            longest = max(longest, when - since)
        else:
            since = when
        (stopped.add if stopping else stopped.discard)(tid)
    assert longest and not stopped, "events are missing"
    return longest * 1e3


def write_ranking(pid, path):
    locks = report("-p", pid, "-d", 1, "--watch", "none")["locks"][:10]
    path.write_text("".join(
        f"db_bench[{pid}] lock {lock['address']} contended {100 - i} times, 50 avg us\n"
        for i, lock in enumerate(locks) if lock["address"]))


def compare(title, unit, trials):
    rounds = [{name: trial() for name, trial in trials.items()} for _ in range(ROUNDS)]
    figures = {name: [one[name] for one in rounds] for name in trials}
    print(title)
    for name, values in figures.items():
        plain = figures.get("plain gdb")
        share = plain and f"{statistics.median(values) / statistics.median(plain):.1%} of plain gdb"
        print(f"  {name:14}{spread(values, unit):34}{share or ''}")


def main():
    commands = {"nothing": lambda target: ["sleep", "1"],
                "plain gdb": lambda target: plain_gdb(target.pid),
                "--watch gdb": lambda target: watch(target.ranking, "gdb"),
                "--watch perf": lambda target: watch(target.ranking, "perf")}
    for mode, threads in ("busy", 22), ("crowd", 522):
        compare(f"Longest stall of a bystander among {threads} threads, with ten locks watched",
                " ms", {name: functools.partial(bystander_stall_ms, mode, how)
                        for name, how in commands.items()})
    compare("Time to watch ten busy locks, whylock's start and report included", " s",
            {f"--watch {name}": functools.partial(ten_locks_s, name) for name in ["gdb", "perf"]})
    with servers.rocksdb() as server, tempfile.TemporaryDirectory() as name:
        directory = pathlib.Path(name)
        write_ranking(server.pid, directory / "ranking")
        compare("RocksDB: longest hold-up of the watched lock's users", " ms", {
            "plain gdb": lambda: longest_stop_ms(server.pid, plain_gdb(server.pid), directory),
            "--watch gdb": lambda: longest_stop_ms(
                server.pid, watch(directory / "ranking", "gdb"), directory)})

"""Time, memory and report size as threads, locks, the trace and an input file grow tenfold."""
import json
import os
import signal
import subprocess
import time

from harness import WHYLOCK, build, running, scratch
from measure import memory_mib, tracing


def finish(process):
    """Ends the trace. Returns the seconds to the report, and the most memory seen meanwhile."""
    peak, began = memory_mib(process.pid), time.monotonic()
    process.send_signal(signal.SIGINT)
    while process.poll() is None:
        try:
            peak = max(peak, memory_mib(process.pid))
        except (OSError, IndexError):
            pass  # it is exiting
        time.sleep(0.01)
    return time.monotonic() - began, peak


def trace(label, pid, work):
    saved = scratch() / "scale.json"
    with tracing(pid, saved) as process:
        work()
        seconds, peak = finish(process)
    quality = json.loads(saved.read_text())["quality"]
    print(f"{label:34}report in {seconds:.2f} s, {peak:.0f} MiB, {saved.stat().st_size >> 10} "
          f"KiB of JSON, {quality['lost_events']} of {quality['events']} events lost")
    return label, f"{peak:.0f} MiB, the report in {seconds:.2f} s"


def crowd(threads, locks):
    with running(build("many.c"), threads, locks, "stay", stdin=subprocess.PIPE) as target:
        def work():
            print(file=target.stdin, flush=True)
            target.stdout.readline()
        return trace(f"{threads:,} threads on {locks:,} locks", target.pid, work)


def read_lines(count):
    path = scratch() / "futexes.out"
    path.write_text("".join(f"server[77] lock {0x10000 + 64 * i:#x} contended {1 + i % 9} times, "
                            f"{1 + i % 997} avg us\n" for i in range(count)))
    began = time.monotonic()
    command = [WHYLOCK, "-f", path, "--watch", "none", "-o", os.devnull]
    usage = os.wait4(os.spawnv(os.P_NOWAIT, WHYLOCK, command), 0)[2]
    print(f"{f'-f with {count} lines':34}report in {time.monotonic() - began:.2f} s, "
          f"{usage.ru_maxrss >> 10} MiB")


def main(part=None):
    if part == "crowd":
        return [crowd(2000, 100_000)]
    crowd(200, 10_000)
    row = crowd(2000, 100_000)
    with running(build("shop.c")) as target:
        for seconds in (2, 10):
            trace(f"a trace of {seconds} s", target.pid, lambda: time.sleep(seconds))
    read_lines(100_000)
    read_lines(1_000_000)
    return [row]

"""What the benchmarks share."""
import contextlib
import os
import pathlib
import signal
import statistics
import subprocess
import time

from harness import PATIENCE_S, ROOT, WHYLOCK, build

# An operator's shell and a server are in separate scheduling groups, and so are the tools here.
APART = {"start_new_session": True}


def spread(values, unit="", digits=2):
    """The median, with the first and third quartiles."""
    low, _, high = statistics.quantiles(values, n=4, method="inclusive")
    return f"{statistics.median(values):.{digits}f}{unit} ({low:.{digits}f} to {high:.{digits}f})"


def cpu_seconds(pid):
    return sum(int((task / "schedstat").read_text().split()[0])
               for task in pathlib.Path(f"/proc/{pid}/task").iterdir()) / 1e9


def memory_mib(pid):
    """The peak resident size, and the kernel's memory behind the process's BPF maps."""
    process = pathlib.Path(f"/proc/{pid}")
    total = int((process / "status").read_text().split("VmHWM:")[1].split()[0]) * 1024
    for entry in (process / "fdinfo").iterdir():
        with contextlib.suppress(OSError):
            if "map_type:" in (info := entry.read_text()):
                total += int(info.split("memlock:")[1].split()[0])
    return total / 2**20


def interrupt(process):
    """A tracer that does not end must fail the benchmark, not hang it."""
    process.send_signal(signal.SIGINT)
    try:
        process.wait(PATIENCE_S)
    finally:
        process.kill()


@contextlib.contextmanager
def peer(*command, settle_s=0.7):
    """Another tracer, given time to attach."""
    with subprocess.Popen([str(word) for word in command], stdout=subprocess.DEVNULL,
                          stderr=subprocess.DEVNULL, **APART) as process:
        try:
            time.sleep(settle_s)
            assert process.poll() is None, f"{command[0]} failed"
            yield process
        finally:
            interrupt(process)


def empty_hooks():
    return peer(build(ROOT / "tests/bench/floor.c", "-lbpf"), settle_s=0.3)


@contextlib.contextmanager
def tracing(pid, output=os.devnull):
    """whylock with its defaults but for the watch, from the moment that it says it is tracing."""
    reader, terminal = os.openpty()
    command = [WHYLOCK, "--tracer", "bpf", "--watch", "none", "-d", "3600", "-p", str(pid),
               "--format", "json", "-o", output]
    with subprocess.Popen(command, stderr=terminal, env={**os.environ, "TERM": "xterm"},
                          **APART) as process:
        os.close(terminal)
        try:
            shown = b""
            while b"tracing pid" not in shown:
                shown += os.read(reader, 4096)
            yield process
        finally:
            interrupt(process)
            os.close(reader)
    assert process.returncode == 0

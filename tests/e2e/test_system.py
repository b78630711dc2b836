"""`system`, against vmstat and against things that the tests make."""
import json
import signal
import subprocess

import pytest

from harness import PATIENCE_S, WHYLOCK, needs_root, whylock


def vmstat():
    """vmstat's running totals, by their descriptions."""
    lines = subprocess.check_output(["vmstat", "-s", "-S", "K"], text=True, env={"LC_ALL": "C"})
    rows = (line.split(None, 1) for line in lines.splitlines())
    return {name: int(figure) for figure, name in rows}


def test_agrees_with_vmstat():
    """Other work may be going on, so vmstat is read both around the interval and inside it."""
    outer = [vmstat()]
    with subprocess.Popen([WHYLOCK, "system", "--format", "json", "600"],
                          stdout=subprocess.PIPE) as system:
        opening = system.stdout.read(1)
        inner = [vmstat()]
        subprocess.run(["sh", "-c", "for i in $(seq 300); do /bin/true; done"], check=True)
        inner.append(vmstat())
        system.send_signal(signal.SIGINT)
        row, = json.loads(opening + system.stdout.read())["intervals"]
    outer.append(vmstat())
    assert system.returncode == 0

    def growth(pair, *names):
        return sum(pair[1][name] - pair[0][name] for name in names)

    for rate, name in [(row["processes"]["new_per_s"], "forks"),
                       (row["system"]["context_switches_per_s"], "CPU context switches"),
                       (row["system"]["interrupts_per_s"], "interrupts")]:
        count = rate * row["duration_ns"] / 1e9
        assert growth(inner, name) - 1 <= count <= growth(outer, name) + 1, name

    ticks = [name for name in outer[0] if name.endswith("cpu ticks") and "guest" not in name]
    user = ["non-nice user cpu ticks", "nice user cpu ticks"]
    assert (growth(inner, *user) / growth(outer, *ticks) - 0.02 <= row["cpu"]["user_percent"] / 100
            <= growth(outer, *user) / growth(inner, *ticks) + 0.02)
    assert sum(row["cpu"].values()) == pytest.approx(100, abs=0.1)
    for key, name in ("free_bytes", "K free memory"), ("cache_bytes", "K swap cache"):
        assert row["memory"][key] / 1024 == pytest.approx(
            inner[1][name], abs=inner[1]["K total memory"] * 0.05)


MAKE_THINGS = """
import fcntl, os, socket, subprocess, sys, tempfile
for flags in ["-Q"], ["-S1"], ["-S1"], ["-M4096"], ["-M4096"], ["-M4096"]:
    subprocess.run(["ipcmk", *flags], check=True, stdout=subprocess.DEVNULL)
files = [tempfile.TemporaryFile() for _ in range(3)]
fcntl.flock(files[0], fcntl.LOCK_EX)
fcntl.lockf(files[1], fcntl.LOCK_SH)
fcntl.lockf(files[2], fcntl.LOCK_SH)
pair, datagram = socket.socketpair(), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
listener = socket.socket(socket.AF_UNIX)
listener.bind("")
listener.listen()
tcp = socket.socket()
tcp.bind(("127.0.0.1", 0))
tcp.listen()
sys.exit(subprocess.run(sys.argv[1:]).returncode)
"""


@needs_root
def test_optional_groups_count_what_is_there():
    """In namespaces of its own, which have no network and nothing else in them."""
    row, = json.loads(subprocess.check_output(
        ["unshare", "--ipc", "--net", "--pid", "--fork", "--mount-proc", "/usr/bin/python3", "-c",
         MAKE_THINGS, WHYLOCK, "system", "--ipc", "--lock", "--socket", "--unix", "--format",
         "json", "0.01", "1"]))["intervals"]
    assert row["ipc"] == {"message_queues": 1, "semaphore_sets": 2, "shared_segments": 3}
    assert row["unix_sockets"] == {"datagram": 1, "stream": 3, "listening": 1, "connected": 2}
    assert (row["sockets"]["tcp"], row["sockets"]["udp"]) == (1, 0)
    locks = row["file_locks"]
    assert (locks["flock"], locks["write"], locks["waiting"]) == (1, 1, 0)
    assert locks["posix"] == locks["read"] >= 2  # every namespace sees open file description locks


def test_text_has_count_rows_and_needs_no_privileges():
    lines = whylock("system", 0.01, 22, privileged=False).stdout.split("\n\n")[1].splitlines()
    assert [i for i, line in enumerate(lines) if "csw" in line] == [1, 23]
    assert len(lines) == 26
    assert len({len(line) for line in lines}) == 1


def test_ends_when_its_reader_does():
    with subprocess.Popen([WHYLOCK, "system", "600"], stdout=subprocess.PIPE) as system:
        system.stdout.readline()
        system.stdout.close()
        assert system.wait(PATIENCE_S) == 0


@pytest.mark.parametrize("args, message", [
    (("0",), "INTERVAL"), (("1", "0"), "COUNT"), (("1", "1.5"), "COUNT"),
    (("1", "1", "1"), "unexpected"), (("--format", "html"), "text, json"),
])
def test_wrong_usage(args, message):
    assert message in whylock("system", *args, status=2).stderr

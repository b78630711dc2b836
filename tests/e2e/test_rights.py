"""Nothing is lost or exposed, and few rights are enough."""
import fcntl
import json
import os
import pty
import pwd
import resource
import shutil
import stat
import subprocess
import termios

import pytest

from harness import DATA, PATIENCE_S, WHYLOCK, build, needs_root, running, wait_for, whylock

REPORT = DATA / "reports" / "format1.json"
NOBODY = pwd.getpwnam("nobody")
SUDO = {**os.environ, "SUDO_UID": str(NOBODY.pw_uid), "SUDO_GID": str(NOBODY.pw_gid)}


@pytest.mark.parametrize("command, sample", [
    (["-f"], DATA / "rankings" / "strace.txt"), (["report"], REPORT), (["diff", REPORT], REPORT),
    (["stacks"], DATA / "dumps" / "classic-pstack.txt")])
def test_output_never_replaces_an_input(tmp_path, command, sample):
    path = shutil.copy(sample, tmp_path / "x")
    (tmp_path / "link").symlink_to(path)
    for name in [[path], [tmp_path / "link"], ["-"]] + [[]] * (command == ["stacks"]):
        with open(path) as stdin:
            result = whylock(*command, *name, "-o", path, stdin=stdin, status=2)
        assert "would replace the input" in result.stderr
    assert path.read_bytes() == sample.read_bytes()


def rights_after_writing(path, **options):
    whylock("report", REPORT, "-o", path, umask=0o022, **options)
    assert json.loads(path.read_text())["locks"] and os.listdir(path.parent) == [path.name]
    return path.stat().st_uid, path.stat().st_gid, stat.S_IMODE(path.stat().st_mode)


@needs_root
@pytest.mark.parametrize("rights", [(1234, 4321, 0o600), (0, 0, 0o664)])
def test_a_replaced_file_keeps_its_owner_and_mode(tmp_path, rights):
    path = tmp_path / "r.json"
    path.touch()
    os.chown(path, *rights[:2])
    path.chmod(rights[2])
    assert rights_after_writing(path, env=SUDO) == rights


@needs_root
@pytest.mark.parametrize("planted", [False, True])
def test_a_new_file_belongs_to_who_ran_sudo(tmp_path, planted):
    path = tmp_path / "r.json"
    if planted:
        tmp_path.chmod(0o1777)
        path.touch()
        os.chown(path, 1234, 1234)
    assert rights_after_writing(path, env=SUDO) == (NOBODY.pw_uid, NOBODY.pw_gid, 0o644)


@needs_root
def test_another_users_command_gets_neither_terminal_nor_descriptors():
    script = """(: </dev/tty) 2>/dev/null && echo controls; [ -t 0 ] && echo reads
        grep -q 'flags:.*1$' /proc/$$/fdinfo/2 || echo reads-stderr; echo $(ls /proc/self/fd) end"""
    master, terminal = pty.openpty()
    with open(REPORT) as secret, open(master, "rb", buffering=0) as screen, open(terminal):
        subprocess.run([WHYLOCK, "--tracer", "proc", "--user", "nobody", "-o", os.devnull, "--",
                        "sh", "-c", script], stdin=terminal, stdout=terminal, stderr=terminal,
                       pass_fds=[secret.fileno()], start_new_session=True, timeout=PATIENCE_S,
                       preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0), check=True,
                       env={**os.environ, "TERM": "dumb"})
        assert screen.readline().split() == b"0 1 2 3 end".split()


@needs_root
def test_the_children_of_another_users_command_end_with_it():
    result = whylock("--tracer", "proc", "--watch", "none", "-d", 0.5, "--user", "nobody", "--",
                     "sh", "-c", "sleep 600 & echo $!; wait")
    wait_for(lambda: subprocess.run(["grep", "-qs", "^State:.S", *(
        f"/proc/{pid}/status" for pid in result.stderr.split()), os.devnull]).returncode != 0)


@needs_root
@pytest.mark.parametrize("limit_kib", [64, 8192])
def test_perf_without_the_right_to_lock_memory(limit_kib):
    with running(build("shop.c")) as target:
        result = json.loads(subprocess.check_output(
            ["setpriv", "--bounding-set", "-ipc_lock", WHYLOCK, "--tracer", "perf", "-p",
             str(target.pid), "-d", "1", "--watch", "none", "--format", "json"], timeout=PATIENCE_S,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_MEMLOCK, (limit_kib << 10,) * 2)))
    assert result["locks"][0]["name"] == "cache.shards[3].mu"

"""How the SystemTap tracer fails. tests/guest runs it under a kernel that can load it."""
import os
import pathlib
import shutil
import signal
import subprocess

import pytest

from harness import PATIENCE_S, WHYLOCK, needs_root, wait_for, whylock

STAP = ("--tracer", "stap", "--watch", "none")
pytestmark = pytest.mark.skipif(os.stat("/proc/self/ns/pid").st_ino != 0xEFFFFFFC,
                                reason="SystemTap is refused in a PID namespace")


def test_a_user_is_refused_before_anything_is_compiled():
    assert "sudo" in whylock(*STAP, "--", "true", status=1, privileged=False).stderr


@needs_root
def test_missing_stap_names_the_package_and_runs_nothing(tmp_path):
    result = whylock(*STAP, "--", shutil.which("touch"), tmp_path / "ran", status=1,
                     env={**os.environ, "PATH": str(tmp_path), "TMPDIR": str(tmp_path)})
    assert "install systemtap" in result.stderr
    assert not list(tmp_path.iterdir())


@needs_root
@pytest.mark.skipif(not shutil.which("stap"), reason="SystemTap is not installed")
def test_missing_headers_are_explained(tmp_path):
    result = whylock(*STAP, "--", "true", status=1, env={
        **os.environ, "SYSTEMTAP_RELEASE": "0.0.0-none", "SYSTEMTAP_DIR": str(tmp_path)})
    assert f"install linux-headers-{os.uname().release}" in result.stderr


@needs_root
def test_a_pid_namespace_is_refused():
    result = subprocess.run(["unshare", "--pid", "--fork", "--mount-proc", WHYLOCK, *STAP, "--",
                             "true"], capture_output=True, text=True)
    assert result.returncode == 1
    assert "PID namespace" in result.stderr


@needs_root
def test_ctrl_c_during_the_compilation_stops_the_compiler(tmp_path):
    slow_stap, pid_file = tmp_path / "stap", tmp_path / "pid"
    slow_stap.write_text(f"#!/bin/sh\nsleep 600 &\necho $! >{pid_file}\nwait\n")
    slow_stap.chmod(0o755)
    with subprocess.Popen([WHYLOCK, *STAP, "--", "true"], stderr=subprocess.PIPE, text=True,
                          env={**os.environ, "PATH": f"{tmp_path}:{os.environ['PATH']}"}) as run:
        compiler = wait_for(lambda: pid_file.exists() and pid_file.read_text().strip())
        run.send_signal(signal.SIGINT)
        assert "interrupted" in run.communicate(timeout=PATIENCE_S)[1]
    wait_for(lambda: not pathlib.Path(f"/proc/{compiler}/exe").exists(), "the compiler's end")

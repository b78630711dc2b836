"""The forms of tests/targets/hung.cc, and how to start one and dump its core."""
import contextlib
import os
import pathlib
import resource
import signal
import subprocess
import tempfile

from harness import build, functions, running, scratch

# The functions that the deadlock's threads are in, and whether a holder can only be inferred.
IN_ONE_PROCESS = {
    "mutex": ({"post_entry", "audit"}, False),
    "inherit": ({"post_entry", "audit"}, False),
    "timed": ({"post_entry", "audit"}, False),
    "retry": ({"post_entry", "audit"}, False),
    "upgrade": ({"insert_entry", "visit_entries"}, True),
    "behind-writer": ({"find_entry", "list_entries", "insert_entry"}, True),
    "shared-mutex": ({"look_up", "rebalance"}, True),
    "stdio": ({"print_settings", "configure"}, False),
    "loader": ({"note_library", "configure"}, False),
    "once": ({"read_settings", "use_tables", "configure"}, True),
    "guard": ({"read_settings", "use_defaults", "configure"}, True),
    "signal": ({"log_signal", "stamp_request"}, True),
    "signal-malloc": ({"allocate_in_handler", "report_memory"}, True),
    "join": ({"shut_down", "deregister"}, False),
    "future": ({"ask", "answer"}, True),
    "async": ({"ask_async", "deregister"}, False),
    "all-blocked": ({"take_job", "add_job"}, False),
}
ACROSS_PROCESSES = {
    "fork": ({"deregister"}, False),
    "shared": ({"post_entry", "audit"}, False),
    "flock": ({"rotate_logs", "rebuild_index"}, True),
    "ofd": ({"rotate_logs", "rebuild_index"}, True),
    "child": ({"run_backup", "take_backup"}, True),
    "pipe": ({"run_then_read", "print_much"}, False),
}
FORMS = {**IN_ONE_PROCESS, **ACROSS_PROCESSES}

KERNEL_DUMPS_HERE = pathlib.Path("/proc/sys/kernel/core_pattern").read_text().startswith("core") \
    and resource.getrlimit(resource.RLIMIT_CORE)[1] == resource.RLIM_INFINITY


@contextlib.contextmanager
def hung(*words, program=None, **options):
    """A running form. Its `folder` is its own, and every user can read it."""
    folder = pathlib.Path(tempfile.mkdtemp(dir=scratch()))
    folder.chmod(0o777)
    with running(program or build("hung.cc"), *words, **{**options, "cwd": folder},
                 env={**os.environ, "HUNG_FOLDER": str(folder)}) as target:
        target.folder = folder
        yield target


def gcore(target, pid=None):
    subprocess.run(["gdb", "-nx", "-batch", "-readnever", "-p", str(pid or target.pid), "-ex",
                    "gcore dumped"], cwd=target.folder, check=True, capture_output=True)
    return target.folder / "dumped"


def kernel_core(target):
    """Ends the target."""
    resource.prlimit(target.pid, resource.RLIMIT_CORE, (resource.RLIM_INFINITY,) * 2)
    target.send_signal(signal.SIGABRT)
    target.wait()
    [core] = target.folder.glob("core*")
    core.chmod(0o644)
    return core


def dump(target):
    return kernel_core(target) if KERNEL_DUMPS_HERE else gcore(target)


def check_deadlock(result, form):
    wanted, inferred = FORMS[form]
    [deadlock] = result["deadlocks"]
    assert result["bound_by"] == "deadlock"
    assert wanted <= {name for thread in deadlock["threads"] for name in functions(thread)}
    assert ("inferred" in deadlock["summary"]) == inferred, deadlock["summary"]
    return deadlock

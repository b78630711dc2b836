"""The BPF tracer, against targets that know their own waits."""
import contextlib
import json
import os
import pathlib
import signal
import subprocess

import pytest

from harness import (PATIENCE_S, WHYLOCK, build, functions, launched, needs_root, report, running,
                     wait_for)

pytestmark = needs_root

BPF = ("--tracer", "bpf", "--watch", "none")
SYS_FUTEX, SYS_RESTART = "202", "219"


def assert_sound(result):
    faults = ("lost_events", "unordered_timestamps", "state_bugs")
    assert [result["quality"][fault] for fault in faults] == [0, 0, 0]


def syscalls(pid):
    return [(task / "syscall").read_text().split()[0]
            for task in pathlib.Path(f"/proc/{pid}/task").iterdir()]


def states(pid):
    return {(task / "stat").read_text().rpartition(")")[2].split()[0]
            for task in pathlib.Path(f"/proc/{pid}/task").iterdir()}


@contextlib.contextmanager
def tracing(pid):
    """A whylock whose trace has begun. It shows that by its progress line."""
    reader, terminal = os.openpty()
    with subprocess.Popen([WHYLOCK, *BPF, "--format", "json", "-d", "600", "-p", str(pid)],
                          stdout=subprocess.PIPE, stderr=terminal,
                          env={**os.environ, "TERM": "xterm"}) as process:
        os.close(terminal)
        try:
            shown = b""
            while shown.count(b"tracing pid") < 3:
                shown += os.read(reader, 4096)
            yield process
        finally:
            process.kill()
            os.close(reader)


def interrupted(process):
    process.send_signal(signal.SIGINT)
    output = process.communicate(timeout=PATIENCE_S)[0]
    assert process.returncode == 0
    return json.loads(output)


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_total_is_within_five_percent_and_the_site_is_named(compiler, level):
    result, truth = launched(1.5, *BPF, "--", build("shop.c", level, compiler=compiler))
    lock = result["locks"][0]
    assert (lock["address"], lock["kind"]) == (truth["address"], "mutex")
    assert lock["name"] == "cache.shards[3].mu"
    assert lock["wait_ns"] == pytest.approx(truth["wait_ns"], rel=0.05)
    assert {"lookup", "reader"} <= set(functions(lock["waiters"][0]))
    assert not lock["waiters"][0]["cut"]
    assert "compact" in functions(lock["holders"][0])
    assert result["target"]["exit_status"] == 0
    assert_sound(result)


def test_every_form_of_wait_counts_and_eagain_is_apart():
    result, truth = launched(0, *BPF, "--", build("futexes.c"))
    rows = [row for row in result["locks"] + result["idle"] if row["address"]]
    assert truth["eagain"]["retries"] == truth["waitv"]["waits"] == 20
    for form, expected in truth.items():
        if not expected["waits"]:
            continue  # this kernel lacks the call
        row = next(row for row in rows if expected["address"] in (row["address"], row["word"]))
        assert row["waits"] == row["timeouts"] == expected["waits"], form
        assert row["retries"] == expected["retries"], form
        assert row["waits"] * 2_000_000 < row["wait_ns"] <= expected["wait_ns"], form
    assert_sound(result)


@pytest.mark.parametrize("restarted", [False, True])
def test_waits_that_span_the_trace_count_for_the_part_inside(restarted):
    with running(build("longhold.c")) as target:
        wait_for(lambda: syscalls(target.pid).count(SYS_FUTEX) == 2)
        if restarted:
            target.send_signal(signal.SIGSTOP)
            wait_for(lambda: states(target.pid) == {"T"})
            target.send_signal(signal.SIGCONT)
            wait_for(lambda: states(target.pid) == {"S"} and SYS_RESTART in syscalls(target.pid))
        result = report(*BPF, "-p", target.pid, "-d", 0.5)
    lock = result["locks"][0]
    assert (lock["name"], lock["waits"]) == ("gate", 2)
    assert lock["wait_ns"] == pytest.approx(2 * result["duration_ns"], rel=0.01)
    assert {"patient", "timed"} <= {name for site in lock["waiters"] for name in functions(site)}
    assert_sound(result)


def test_a_hold_that_began_before_the_trace_is_blamed():
    with running(build("longhold.c")) as target:
        wait_for(lambda: syscalls(target.pid).count(SYS_FUTEX) == 2)
        with tracing(target.pid) as process:
            target.send_signal(signal.SIGUSR1)
            wait_for(lambda: len(os.listdir(f"/proc/{target.pid}/task")) == 1)
            result = interrupted(process)
    lock = result["locks"][0]
    assert lock["waits"] == 2
    assert "keeper" in functions(lock["holders"][0])
    assert lock["holders"][0]["blamed_ns"] > 0.8 * lock["wait_ns"]
    assert_sound(result)


def test_two_whylocks_on_one_target():
    with running(build("shop.c")) as target, tracing(target.pid) as first:
        results = [report("--tracer", "bpf", "-p", target.pid, "-d", 0.5), interrupted(first)]
    for result in results:
        assert result["locks"][0]["name"] == "cache.shards[3].mu"
        assert_sound(result)


def test_a_tiny_buffer_loses_stacks_but_no_waits():
    result, truth = launched(1, *BPF, "--buffer", 4, "--", build("shop.c"))
    assert result["quality"]["lost_stacks"] > 0
    lock = next(row for row in result["locks"] if row["address"] == truth["address"])
    assert lock["wait_ns"] == pytest.approx(truth["wait_ns"], rel=0.05)


def test_past_the_limit_totals_hold_and_a_late_lock_ranks():
    result, truth = launched(0, *BPF, "--", build("many.c"), 50, 200_000)
    assert result["locks"][0]["address"] == truth["late"]
    assert len(result["locks"]) == 1000
    waits = result["other"]["waits"] + sum(
        row["waits"] for row in result["locks"][1:] + result["idle"])
    assert truth["waits"] <= waits <= truth["waits"] + 500  # libc's own locks add a few
    assert_sound(result)


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_an_annotated_spinlock_ranks_first_by_name_with_its_holder(compiler):
    with running(build("spinlock.c", compiler=compiler)) as target:
        result = report(*BPF, "-p", target.pid, "-d", 1)
    lock = result["locks"][0]
    assert (lock["name"], lock["kind"]) == ("session table", "annotated")
    assert "find_session" in functions(lock["waiters"][0])
    assert "expire_sessions" in functions(lock["holders"][0])
    assert lock["holders"][0]["blamed_ns"] > 0.6 * lock["wait_ns"]
    assert_sound(result)


def test_annotations_are_found_in_a_launched_command():
    result, truth = launched(2, *BPF, "--", build("spinlock.c"))
    assert result["locks"][0]["address"] == truth["address"]
    assert result["locks"][0]["wait_ns"] == pytest.approx(truth["wait_ns"], rel=0.1)

"""The perf tracer, against targets that know their own waits."""
import os
import pathlib
import resource
import signal

import pytest

from harness import build, functions, launched, needs_root, report, running, wait_for, whylock

PERF = ("--tracer", "perf", "--watch", "none")
SYS_FUTEX, SYS_RESTART = "202", "219"


def assert_sound(result):
    faults = ("lost_events", "unordered_timestamps", "state_bugs")
    assert [result["quality"][fault] for fault in faults] == [0, 0, 0]


def per_thread(pid, name):
    return [(task / name).read_text() for task in pathlib.Path(f"/proc/{pid}/task").iterdir()]


def syscalls(pid):
    return [text.split()[0] for text in per_thread(pid, "syscall")]


@needs_root
@pytest.mark.parametrize("compiler, level", [("gcc", "-O2"), ("clang", "-O0")])
def test_total_site_and_culprit(compiler, level):
    mounts = pathlib.Path("/proc/self/mounts").read_text().count("tracefs")
    result, truth = launched(1.5, *PERF, "--", build("shop.c", level, compiler=compiler))
    lock = result["locks"][0]
    assert result["tracer"] == "perf"
    assert (lock["address"], lock["kind"]) == (truth["address"], "mutex")
    assert lock["wait_ns"] == pytest.approx(truth["wait_ns"], rel=0.05)
    assert {"lookup", "reader"} <= set(functions(lock["waiters"][0]))
    assert not lock["waiters"][0]["cut"]
    assert "compact" in functions(lock["holders"][0])
    assert_sound(result)
    assert pathlib.Path("/proc/self/mounts").read_text().count("tracefs") == mounts


@needs_root
def test_every_form_of_wait_counts_and_eagain_is_apart():
    result, truth = launched(0, *PERF, "--", build("futexes.c"))
    rows = [row for row in result["locks"] + result["idle"] if row["address"]]
    for form, expected in truth.items():
        if not expected["waits"]:
            continue  # this kernel lacks the call
        row = next(row for row in rows if expected["address"] in (row["address"], row["word"]))
        assert row["waits"] == row["timeouts"] == expected["waits"], form
        assert row["retries"] == expected["retries"], form
    assert_sound(result)


@needs_root
@pytest.mark.parametrize("restarted", [False, True])
def test_waits_that_span_the_trace_count_for_the_part_inside(restarted):
    with running(build("longhold.c")) as target:
        wait_for(lambda: syscalls(target.pid).count(SYS_FUTEX) == 2)
        if restarted:
            target.send_signal(signal.SIGSTOP)
            wait_for(lambda: all(") T " in stat for stat in per_thread(target.pid, "stat")))
            target.send_signal(signal.SIGCONT)
            wait_for(lambda: all(") S " in stat for stat in per_thread(target.pid, "stat")))
            assert SYS_RESTART in syscalls(target.pid)
        result = report(*PERF, "-p", target.pid, "-d", 0.3)
    lock = result["locks"][0]
    assert (lock["name"], lock["waits"]) == ("gate", 2)
    assert lock["wait_ns"] == pytest.approx(2 * result["duration_ns"], rel=0.01)
    assert {"patient", "timed"} <= {name for site in lock["waiters"] for name in functions(site)}
    assert_sound(result)


@needs_root
def test_beyond_the_budget_shares_are_estimates_and_the_rare_holder_is_still_found():
    result, truth = launched(2, *PERF, "--", build("flood.c"))
    lock = result["locks"][0]
    assert result["shares_estimated"]
    assert lock["wait_ns"] == pytest.approx(truth["wait_ns"], rel=0.05)
    slow = sum(site["blamed_ns"] for site in lock["holders"] if "slow" in functions(site))
    assert slow > 0.7 * sum(site["blamed_ns"] for site in lock["holders"])
    assert_sound(result)


@needs_root
def test_a_tiny_buffer_reports_its_loss_and_invents_no_wait():
    result, truth = launched(1, *PERF, "--buffer", 4, "--", build("flood.c"))
    assert result["quality"]["lost_events"] > 0
    for lock in result["locks"]:
        if lock["address"] == truth["address"]:
            assert lock["max_wait_ns"] <= truth["longest_ns"]
            assert lock["wait_ns"] <= truth["wait_ns"]
    text = whylock(*PERF, "--buffer", 4, "-d", 0.5, "--", build("flood.c")).stdout
    assert "Lost events" in text


@needs_root
@pytest.mark.parametrize("mode, descriptors", [("headless", None), (300, None), (2000, 1024)])
def test_threads_that_come_and_go_within_the_descriptor_limit(mode, descriptors):
    def limit():
        if descriptors:
            resource.setrlimit(resource.RLIMIT_NOFILE, (descriptors, descriptors))

    with running(build("shop.c")), running(build("turnover.c"), mode) as target:
        result = report(*PERF, "-p", target.pid, "-d", 1, preexec_fn=limit)
    lock = result["locks"][0]
    assert lock["name"] == "till"
    assert len({thread["tid"] for site in lock["waiters"] for thread in site["threads"]}) > 8
    assert {row["pid"] for row in result["locks"] + result["idle"]} == {target.pid}
    assert any("whole CPUs" in note for note in result["notes"]) == bool(descriptors)
    assert_sound(result)


@needs_root
def test_children_share_one_lock():
    result, _ = launched(1, *PERF, "--children", "--", build("prefork.c"))
    lock = result["locks"][0]
    assert len({thread["tid"] for site in lock["waiters"] for thread in site["threads"]}) == 3
    assert_sound(result)


@needs_root
def test_a_target_in_another_pid_namespace():
    with running("unshare", "--pid", "--kill-child", build("shop.c")) as parent:
        pid = int(pathlib.Path(f"/proc/{parent.pid}/task/{parent.pid}/children").read_text())
        tids = set(map(int, os.listdir(f"/proc/{pid}/task")))
        result = report(*PERF, "-p", pid, "-d", 0.5)
    holder = result["locks"][0]["holders"][0]
    assert "compact" in functions(holder)
    assert holder["threads"][0]["tid"] in tids
    assert_sound(result)


def test_without_privileges_it_gives_the_remedy():
    if int(pathlib.Path("/proc/sys/kernel/perf_event_paranoid").read_text()) < 2:
        pytest.skip("this machine lets every user trace the kernel")
    result = whylock(*PERF, "-d", 0.2, "--", build("shop.c"), privileged=False, status=1)
    assert "sudo" in result.stderr

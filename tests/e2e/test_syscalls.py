"""whylock syscalls, against strace -c and a target whose calls are known."""
import json
import re
import subprocess

import pytest
from harness import (PATIENCE_S, WHYLOCK, build, needs_root, running, unprivileged, whylock)


def syscalls(*args, **options):
    return json.loads(whylock("syscalls", "--format", "json", *args, **options).stdout)


def by_name(rows):
    return {row["name"]: row for row in rows}


@needs_root
def test_counts_and_errors_agree_with_strace(tmp_path):
    command = [build("caller.c"), "500"]
    subprocess.run(["strace", "-f", "-c", "-U", "name,calls,errors", "-o", tmp_path / "table",
                    *command], capture_output=True, check=False)
    rows = re.findall(r"^(\w+) +(\d+) *(\d*)$", (tmp_path / "table").read_text(), re.M)
    expected = {name: (int(calls), int(errors or 0)) for name, calls, errors in rows}
    result = syscalls("--", *command)
    found = {row["name"]: (row["calls"], row["errors"]) for row in result["syscalls"]}
    for varies in "total", "futex":  # a join sleeps only if the thread still runs
        expected.pop(varies, None)
        found.pop(varies, None)
    assert found == expected
    assert (found["getppid"], found["fsync"]) == ((1000, 0), (1000, 1000))
    assert result["target"]["exit_status"] == 7
    assert result["quality"]["lost_events"] == result["quality"]["state_bugs"] == 0


@needs_root
def test_the_slowest_call():
    run = whylock("syscalls", "--format", "json", "--", build("caller.c"), 1)
    result, truth = json.loads(run.stdout), json.loads(run.stderr)
    slowest = result["slowest"][0]
    assert (slowest["syscall"], slowest["tid"]) == ("poll", result["target"]["pid"])
    assert 200e6 <= slowest["duration_ns"] <= truth["poll_ns"]
    assert by_name(result["syscalls"])["poll"]["time_ns"] == slowest["duration_ns"]


@needs_root
def test_trace_lists_each_call():
    result = syscalls("--trace", "--", build("caller.c"), 50)
    assert len(result["calls"]) == sum(row["calls"] for row in result["syscalls"])
    assert result["calls"][0]["syscall"] == "execve"
    failures = [call for call in result["calls"] if call["syscall"] == "fsync"]
    assert {(c["thread"], c["result"], c["error"]) for c in failures} == {("worker", -9, "EBADF")}
    assert len({call["tid"] for call in failures}) == 2

    text = whylock("syscalls", "--trace", "--", build("caller.c"), 50).stdout
    assert len(re.findall(r"^ +\d+\.\d{6} +\d+ +worker +fsync +[\d.]+ [num]s +EBADF$", text,
                          re.M)) == 100
    assert re.search(r" 100 +100 +fsync$", text, re.M)


@needs_root
def test_calls_past_the_limit_of_a_listing_are_counted(tmp_path):
    whylock("syscalls", "--trace", "-o", tmp_path / "calls.txt", "--", build("caller.c"), 30000)
    text = (tmp_path / "calls.txt").read_text()
    assert "Only the first 100000 calls" in text
    assert re.search(r" 60000 +0 +getppid$", text, re.M)


@needs_root
def test_trace_ends_when_its_reader_does():
    with running(build("manners.c"), "toucher") as target, subprocess.Popen(
            [WHYLOCK, "syscalls", "--trace", "-p", str(target.pid), "-d", "1000"],
            stdout=subprocess.PIPE) as tracer:
        assert b"SYSCALL" in tracer.stdout.readline()
        tracer.stdout.close()
        assert tracer.wait(PATIENCE_S) == 0


@needs_root
def test_threads_that_sleep_throughout_are_listed_apart():
    with running(build("shop.c")) as target:
        result = syscalls("-p", target.pid, "-d", 0.5)
    futex = by_name(result["unfinished"])["futex"]
    assert futex["threads"] >= 8
    assert futex["longest_ns"] == pytest.approx(result["duration_ns"], rel=0.2)
    assert max(call["duration_ns"] for call in result["slowest"]) < result["duration_ns"]
    assert result["quality"]["state_bugs"] == 0


@needs_root
@pytest.mark.parametrize("flags, calls", [([], None), (["--children"], 20)])
def test_children_count_only_on_request(flags, calls):
    result = syscalls(*flags, "--", "timeout", "100", build("caller.c"), 10)
    assert by_name(result["syscalls"]).get("fsync", {}).get("calls") == calls


def test_without_root_times_are_sampled_and_counts_unknown():
    with running(build("manners.c"), "blocker", **unprivileged()) as target:
        result = syscalls("-p", target.pid, "-d", 1, privileged=False)
        refusal = whylock("syscalls", "--trace", "-p", target.pid, privileged=False, status=1)
    top = result["syscalls"][0]
    assert (result["source"], top["name"], top["calls"]) == ("proc", "clock_nanosleep", None)
    assert 1 < top["time_ns"] / result["duration_ns"] < 2.2
    assert "Root would add" in result["notes"][0]
    assert "sudo" in refusal.stderr


@needs_root
def test_another_users_process_is_refused_with_the_remedy():
    with running(build("manners.c")) as target:
        assert "sudo" in whylock("syscalls", "-p", target.pid, privileged=False, status=1).stderr


@needs_root
def test_ids_are_those_of_whylocks_pid_namespace():
    run = subprocess.run(["unshare", "--pid", "--fork", "--mount-proc", WHYLOCK, "syscalls",
                          "--trace", "--format", "json", "--", build("caller.c"), "1"],
                         capture_output=True, check=True)
    result = json.loads(run.stdout)
    pid = result["target"]["pid"]
    assert {call["tid"] for call in result["calls"]} == {pid, pid + 1, pid + 2}

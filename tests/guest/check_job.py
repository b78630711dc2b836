"""Judges what `main-job` left in JOB_OUT. JOB_WATCHER is the watcher that should have run."""
import json
import os
import pathlib
import re
import subprocess

import pytest

OUT = pathlib.Path(os.environ["JOB_OUT"])
WATCHER = os.environ.get("JOB_WATCHER", "gdb")
WHYLOCK = os.environ.get("WHYLOCK", pathlib.Path(__file__).parents[2] / "build/whylock")


def text(name):
    return (OUT / name).read_text(errors="replace")


def report(name):
    assert text(f"{name}.status").strip() == "0", text(f"{name}.err")
    return json.loads(text(f"{name}.out"))


def functions(entry):
    return [frame["function"] for frame in entry["stack"]]


def syscalls(lock):
    return {entry["syscall"] for entry in lock["inside"]}


def check_lock(result):
    top = result["locks"][0]
    assert (top["name"], top["kind"]) == ("cache.shards[3].mu", "mutex")
    assert top["site"]["function"] == "lookup"
    assert "compact" in functions(top["holders"][0])
    assert "reader" in functions(top["waiters"][0])
    assert not result["deadlocks"] and not result["long_holds"]
    assert not [lock for lock in result["locks"] if "outbox" in (lock["name"] or "")]
    return top


def check_hits(top):
    assert top["watched"], top["watch_note"]
    assert all({"reader", "janitor"} & set(functions(hit)) for hit in top["watched"])


def test_the_lock_is_ranked_named_and_blamed():
    result = report("shop")
    assert result["tracer"] == "sched", result["notes"]
    top = check_lock(result)
    assert top["held_by"]["function"] == "compact"
    assert {"nanosleep", "clock_nanosleep"} & syscalls(top)
    assert text("survived.status").strip() == "0"


def test_the_lock_is_watched():
    result = report("shop")
    assert result["watcher"] == WATCHER, result["notes"]
    check_hits(result["locks"][0])
    if WATCHER == "gdb":
        assert any(frame.get("args") for hit in result["locks"][0]["watched"]
                   for frame in hit["stack"])
    else:
        assert any("without gdb, which adds" in note for note in result["notes"])


def test_both_deadlocks_are_found_and_the_idle_are_no_part_of_them():
    result = report("tangle")
    cycles = sorted(sorted(name for thread in deadlock["threads"] for name in functions(thread)
                           if name in ("pay", "pay_on_signal", "refund", "resize", "replay"))
                    for deadlock in result["deadlocks"])
    assert cycles == [["pay", "pay_on_signal", "refund"], ["replay", "resize"]]
    assert {lock["name"]: lock["kind"] for lock in result["locks"]} == {
        "debit": "mutex", "credit": "mutex", "journal": "mutex", "table": "rwlock"}
    assert not result["long_holds"]


class TestGuest:
    """What `main-job all` adds."""
    __test__ = (OUT / "dmesg.out").exists()

    @pytest.mark.parametrize("tracer", ["bpf", "perf", "proc"])
    def test_other_tracers(self, tracer):
        if tracer == "bpf" and "Linux version 5.10" in text("dmesg.out"):
            assert "newer Linux" in text("bpf.err")
        else:
            assert check_lock(report(tracer))["wait_ns"] > 0

    @pytest.mark.parametrize("name", ["gdbserver", "reads"])
    def test_other_watches(self, name):
        check_hits(report(name)["locks"][0])

    def test_its_files_open_here(self):
        assert text("capture.status").strip() == "0", text("capture.err")
        for name in "shop.whylock", "shop.out":
            top = check_lock(json.loads(subprocess.check_output(
                [WHYLOCK, "report", OUT / name, "--format", "json"])))
            assert "clock_nanosleep" in syscalls(top)

    def test_the_kernel_has_no_complaint(self):
        assert not re.search(r"BUG:|WARNING: CPU|Oops|run-time allocation", text("dmesg.out"))

"""whylock cpu, on targets that know where their time goes."""
import json
import pathlib
import re

import pytest
from harness import build, needs_root, running, truth, unprivileged, whylock


def cpu(*args, **options):
    return json.loads(whylock("cpu", "--format", "json", *args, **options).stdout)


def by_function(rows):
    return {row["function"]: row for row in rows}


@needs_root
def test_a_known_split():
    with running(build("burner.c")) as target:
        result = cpu("-p", target.pid, "-d", 3, "-F", 1999)
        known = truth(target)
    functions = by_function(result["functions"])
    seventy, thirty = functions["seventy"], functions["thirty"]
    share = seventy["self"] / (seventy["self"] + thirty["self"])
    assert share == pytest.approx(0.7, abs=0.07)
    assert share == pytest.approx(known["seventy_ns"] / sum(known.values()), abs=0.05)
    assert [row["function"] for row in result["functions"][:2]] == ["seventy", "thirty"]
    assert [caller["function"] for caller in seventy["callers"]] == ["split"]
    assert functions["split"]["total"] > 0.95 * result["samples"] > 10 * functions["split"]["self"]
    assert sum(row["self"] for row in result["functions"]) == result["samples"]
    worker = result["threads"][0]
    assert (worker["name"], worker["functions"][0]["function"]) == ("worker", "seventy")
    assert result["spinning"] == []


@needs_root
def test_folded_stacks_of_a_launched_command(tmp_path):
    whylock("cpu", "-d", 1, "--by", "thread", "-o", tmp_path / "cpu.folded", "--",
            build("burner.c"))
    lines = (tmp_path / "cpu.folded").read_text().splitlines()
    assert re.fullmatch(r"worker-\d+;.*;split;seventy \d+", lines[0])
    assert all(re.fullmatch(r".+ \d+", line) for line in lines)


@needs_root
def test_text_views():
    with running(build("burner.c")) as target:
        plain = whylock("cpu", "-p", target.pid, "-d", 1).stdout
        threads = whylock("cpu", "-p", target.pid, "-d", 0.5, "--by", "thread", "--sort",
                          "total").stdout
    assert re.search(r"CALLED FROM\n *[\d.]+% +[\d.]+% +seventy +split\n", plain)
    assert "Spinning" not in plain
    assert re.search(r"worker: \d+% of the samples", threads)
    assert threads.index("%  split") < threads.index("seventy")


@needs_root
def test_spinning_is_pointed_out():
    with running(build("burner.c"), "spin") as target:
        result = cpu("-p", target.pid, "-d", 1)
        text = whylock("cpu", "-p", target.pid, "-d", 0.5).stdout
    spins = {(spin["function"], spin["caller"]["function"]): spin["samples"]
             for spin in result["spinning"]}
    assert set(spins) >= {("pthread_spin_lock", "library_user"), ("acquire", "own_user")}
    assert sum(spins.values()) > 0.6 * result["samples"]
    assert "Spinning takes" in text and "acquire < own_user" in text


@needs_root
def test_time_in_the_kernel_goes_to_its_caller():
    with running(build("burner.c"), "kernel") as target:
        result = cpu("-p", target.pid, "-d", 1)
    assert result["functions"][0]["module"] == "[kernel]"
    assert by_function(result["functions"])["copier"]["total"] > 0.9 * result["samples"]


@pytest.mark.parametrize("privileged", [pytest.param(True, marks=needs_root), False])
def test_waiting_for_locks_is_told_from_other_sleep(privileged):
    with running(build("shop.c"), **unprivileged()) as target:
        result = cpu("-p", target.pid, "-d", 1.5, privileged=privileged)
    for thread in result["threads"]:
        parts = [thread[part] for part in ("running_ns", "runnable_ns", "locks_ns", "asleep_ns")]
        assert sum(parts) == pytest.approx(result["duration_ns"], rel=0.2)
        share = thread["locks_ns"] / sum(parts)
        if thread["name"] == "reader":
            assert 0.25 < share < 0.65  # the janitor holds the lock half of the time
        else:
            assert share < 0.1
    assert sum(thread["name"] == "reader" for thread in result["threads"]) == 4


def test_without_root_it_samples_user_code_where_that_is_allowed():
    paranoia = int(pathlib.Path("/proc/sys/kernel/perf_event_paranoid").read_text())
    with running(build("burner.c"), **unprivileged()) as target:
        result = cpu("-p", target.pid, "-d", 1, privileged=False)
    if paranoia > 2 and result["functions"] is None:
        assert any("sudo" in note for note in result["notes"])
    else:
        assert result["functions"][0]["function"] == "seventy"
        assert result["sampling"]["kernel"] == (paranoia < 2)


@needs_root
def test_another_users_process_gives_thread_times_alone():
    with running(build("burner.c")) as target:
        result = cpu("-p", target.pid, "-d", 0.5, privileged=False)
        folded = whylock("cpu", "-p", target.pid, "--format", "folded", privileged=False, status=1)
    worker = result["threads"][0]
    assert worker["name"] == "worker" and worker["running_ns"] > 0
    assert result["functions"] is result["samples"] is worker["locks_ns"] is None
    assert "sudo" in result["notes"][0] and "sudo" in folded.stderr


@needs_root
def test_stripped_code_is_summed_and_the_remedy_given():
    with running(build("burner.c", "-s")) as target:
        result = cpu("-p", target.pid, "-d", 0.5)
    top = result["functions"][0]
    assert top["function"] is None and top["module"].endswith("/burner")
    assert top["self"] > 0.8 * result["samples"]
    assert "--debug-dir" in result["notes"][0]

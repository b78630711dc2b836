"""The default investigation of real, stripped, optimised servers."""
import pathlib
import re

import pytest

import servers
from harness import functions, needs_root, report, whylock

pytestmark = needs_root


def taken_in(lock, name):
    return any(name in (function or "") for site in lock["waiters"] for function in functions(site))


def assert_runs_untraced(server):
    assert server.process.poll() is None
    status = pathlib.Path(f"/proc/{server.pid}/status").read_text()
    assert "TracerPid:\t0\n" in status
    assert re.search(r"State:\t[RSD]", status)


def test_trafficserver_shows_the_diags_lock_and_loses_no_request():
    with servers.trafficserver() as server:
        result = report("-p", server.pid, "-d", 3)
        assert_runs_untraced(server)
        load = server.finish(interrupt=True)
    lock = next(lock for lock in result["locks"][:2] if taken_in(lock, "Diags::tag_activated"))
    assert lock["kind"] == "mutex"
    assert lock["watched"]
    assert servers.throughput(load) > 0
    assert "Socket errors" not in load and "Non-2xx" not in load


def test_rocksdb_shows_the_cache_shard(tmp_path):
    saved = tmp_path / "report.json"
    with servers.rocksdb() as server:
        whylock("-p", server.pid, "-d", 3, "-o", saved)
        assert_runs_untraced(server)
    first_screen = whylock("report", saved).stdout.splitlines()[:24]
    assert any(re.match(r" *1 .*LRUCacheShard.* mutex ", line) for line in first_screen)


def test_mariadb_ranks_no_idle_pool():
    with servers.mariadb() as server:
        result = report("-p", server.pid, "-d", 3)
        assert_runs_untraced(server)
    assert result["locks"]
    # Its pools and timers sleep through the whole trace, which no lock's waiter does.
    assert all((lock["max_wait_ns"] or 0) < 0.9 * result["duration_ns"] for lock in result["locks"])
    assert any((idle["max_wait_ns"] or 0) > 0.9 * result["duration_ns"] for idle in result["idle"])
    assert not any(taken_in(lock, "wait_for_tasks") and lock["kind"] != "mutex"
                   for lock in result["locks"])
    names = [lock["name"] for lock in result["locks"] if lock["name"]]
    assert len(set(names)) == len(names)
    assert sum(thread["wait_ns"] for thread in result["threads"]) == pytest.approx(
        sum(lock["wait_ns"] for lock in result["locks"]), rel=0.1)

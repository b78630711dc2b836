"""The proc tracer, as a user without privileges."""
import resource

import pytest
from harness import (build, functions, launched, needs_root, report, running, truth, unprivileged,
                     whylock)

PROC = ("--tracer", "proc", "--watch", "none")


@pytest.mark.parametrize("compiler, level", [("gcc", "-O0"), ("gcc", "-O2"), ("clang", "-O0"),
                                             ("clang", "-O2")])
def test_finds_the_lock_its_waiters_and_its_holder(compiler, level):
    program = build("shop.c", level, compiler=compiler)
    result, known = launched(2, *PROC, "--", program, privileged=False)
    lock = result["locks"][0]
    assert (lock["address"], lock["kind"]) == (known["address"], "mutex")
    assert lock["wait_ns"] == pytest.approx(known["wait_ns"], rel=0.35)
    assert lock["waits"] is None and result["totals_estimated"]
    assert {"lookup", "reader"} <= set(functions(lock["waiters"][0]))
    assert {"compact", "janitor"} <= set(functions(lock["holders"][0]))
    assert result["idle"][0]["kind"] == "condvar"


def test_auto_falls_back_to_it_and_says_why_the_holder_is_slow():
    with running(build("shop.c"), **unprivileged()) as target:
        result = report("-p", target.pid, "-d", 1.5, "--watch", "none", privileged=False)
    assert result["tracer"] == "proc"
    assert "nanosleep" in result["locks"][0]["verdict"]


@needs_root
def test_another_users_process_is_refused_with_the_remedy():
    with running(build("shop.c")) as target:
        for command in ([], ["stacks"]):
            message = whylock(*command, "-p", target.pid, status=1, privileged=False).stderr
            assert "not permitted" in message and "sudo" in message


def test_more_threads_than_descriptors():
    def few_descriptors():
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))

    with running(build("turnover.c"), 2000) as target:
        result = report("-p", target.pid, "-d", 3, *PROC, preexec_fn=few_descriptors)
        assert result["locks"][0]["address"] == truth(target)["address"]
    assert result["idle_threads"] >= 2000


def test_blame_is_split_between_holders_that_compute():
    result, known = launched(8, *PROC, "--", build("twoholds.c"), privileged=False)
    blamed = {name: sum(holder["blamed_ns"] for holder in result["locks"][0]["holders"]
                        if name in functions(holder)) for name in known}
    assert blamed["audit"] / sum(blamed.values()) == pytest.approx(
        known["audit"] / sum(known.values()), abs=0.2)


@needs_root
def test_owners_are_polled_for_a_tracer_that_cannot_see_them():
    result, _ = launched(2, "--tracer", "perf", "--", build("shop.c"))
    assert "nanosleep" in result["locks"][0]["verdict"]

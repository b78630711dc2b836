"""Blame goes to the holders that caused the waiting, as the target itself measures it."""
import pytest

import answers
import harness

pytestmark = harness.needs_root

# About a thousand waits a second, and as many as one CPU can switch.
RATES = pytest.mark.parametrize("racers", [0, 3], ids=["slow", "fast"])


def culprits(form, racers, first_us, second_us=0):
    report, truth = harness.launched(2, "--", harness.build("culprits.c"), form, racers,
                                     first_us, second_us)
    answers.check_sums(report)
    lock = report["locks"][0]
    assert lock["address"] == truth["address"]
    return lock, truth


@RATES
def test_the_rare_slow_holder_gets_the_blame(racers):
    lock, _ = culprits("mutex", racers, 20000)
    assert answers.blame(lock, "first") >= 0.85
    assert answers.waiting(lock, "quick") >= 0.85


@RATES
def test_two_culprits_share_it_70_to_30(racers):
    lock, truth = culprits("mutex", racers, 35000, 15000)
    share = truth["first_ns"] / (truth["first_ns"] + truth["second_ns"])
    assert share == pytest.approx(0.7, abs=0.1)
    assert answers.blame(lock, "first") == pytest.approx(share, abs=0.1)
    assert answers.blame(lock, "second") == pytest.approx(1 - share, abs=0.1)


@pytest.mark.parametrize("form, holder, kind", [
    ("tail", "first_by_tail_call", "mutex"),
    ("condwait", "first_by_condwait", "mutex"),
    ("rwlock", "first", "rwlock"),
    ("pi", "first", "mutex"),
])
def test_every_form_of_release_is_blamed(form, holder, kind):
    lock, truth = culprits(form, 0, 20000)
    assert lock["kind"] == kind
    assert answers.blame(lock, holder) >= 0.85
    blamed_ns = sum(site["blamed_ns"] for site in lock["holders"])
    assert blamed_ns * answers.blame(lock, holder) == pytest.approx(truth["first_ns"], rel=0.15)

"""Whatever happens to whylock or gdb, and whatever the target does, the target comes to no harm."""
import os
import random
import signal
import time

import pytest

from harness import PATIENCE_S, needs_root, report, wait_for
from watching import hits, patient, watching

FAULT_RUNS = int(os.environ.get("WHYLOCK_FAULT_RUNS", 16))
FIRST_SEED = int(os.environ.get("WHYLOCK_FAULT_SEED", 0))
LONG_WATCH = ("--hits", 10000)  # then each lock has its full time

POLITE = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]
ANY = POLITE + [signal.SIGKILL, signal.SIGSEGV, signal.SIGSTOP, signal.SIGTSTP]
# Killing the guard or gdbserver outright is the risk that docs/safety.md describes.
FAULTS = [(victims, number) for victims, numbers in [
    (("whylock",), ANY),
    (("gdb",), ANY),
    (("whylock", "gdb"), ANY),
    (("watch-guard",), POLITE + [signal.SIGTSTP]),
    (("gdbserver",), POLITE + [signal.SIGTSTP, signal.SIGSTOP]),
    (("whylock", "gdb", "watch-guard", "gdbserver"), POLITE),
] for number in numbers]


def await_attach(target, run):
    wait_for(lambda: "gdbserver" in run.processes() and not target.is_free(), "the attach")


def await_end_of_attach(target, run):
    """Until the main thread has slept a few times under gdbserver."""
    def naps():
        return int(target.status()["voluntary_ctxt_switches"])

    await_attach(target, run)
    enough = naps() + 3
    wait_for(lambda: naps() >= enough, "the main thread to run")


def resume(target):
    wait_for(lambda: target.is_stopped() or target.process.poll(), "the stop to hold")
    target.process.send_signal(signal.SIGCONT)
    target.check_unharmed(strays=1)


def await_moment(run, chance):
    """While gdb starts, at the attach, or anywhere up to the detach."""
    after, delay_s = chance.choice([("gdb", 0.15), ("gdbserver", 0.02), ("gdbserver", 0.4),
                                    ("gdbserver", 0.4)])
    run.await_process(after)
    time.sleep(chance.uniform(0, delay_s))


@pytest.mark.parametrize("seed", range(FIRST_SEED, FIRST_SEED + FAULT_RUNS))
def test_seeded_fault(seed):
    chance = random.Random(seed)
    victims, number = chance.choice(FAULTS)
    mode = chance.choice(["busy", "contended", "signals", "churn"])
    print(victims, number.name, mode)
    with patient(mode) as target:
        with watching(target, "-m", 6) as run:
            await_moment(run, chance)
            run.send(number, *victims)
            if number in (signal.SIGSTOP, signal.SIGTSTP):
                wait_for(target.is_free, "the target's release, with the victim still suspended")
                run.send(signal.SIGCONT, *victims)
            if "whylock" in victims and number in (signal.SIGKILL, signal.SIGSEGV):
                run.process.communicate(timeout=PATIENCE_S)
            else:
                assert len(run.report()["locks"]) == 10
        target.check_unharmed()


@pytest.mark.parametrize("seed", range(FIRST_SEED, FIRST_SEED + FAULT_RUNS // 2))
def test_seeded_turn_in_the_targets_life(seed):
    chance = random.Random(seed)
    number = [signal.SIGUSR2, signal.SIGTERM][seed % 2]  # SIGUSR2 makes it exec
    with patient(chance.choice(["busy", "contended", "churn"])) as target:
        with watching(target, "-m", 6) as run:
            await_moment(run, chance)
            target.process.send_signal(number)
            assert "failed" not in str(run.report()["notes"])
        if number == signal.SIGTERM:
            assert target.process.wait(PATIENCE_S) == 0
        else:
            wait_for(target.is_free, "the new program to run")
            assert target.process.stdout.readline() == "ready\n"
            target.check_unharmed()


@pytest.mark.parametrize("victim", ["whylock", "gdb"])
def test_a_kill_with_watchpoints_armed(victim):
    with patient("contended") as target:
        with watching(target, *LONG_WATCH) as run:
            await_attach(target, run)
            run.send(signal.SIGKILL, victim)
            if victim == "gdb":
                assert "gdb quit unexpectedly" in str(run.report()["notes"])
        target.check_unharmed()


def test_ctrl_c_ends_the_watch_and_still_reports():
    with patient() as target:
        with watching(target, *LONG_WATCH) as run:
            await_attach(target, run)
            os.killpg(run.process.pid, signal.SIGINT)
            assert "interrupted" in run.report()["locks"][-1]["watch_note"]
        target.check_unharmed()


def test_ctrl_z_frees_the_target_and_fg_goes_on():
    with patient() as target:
        with watching(target, "--hits", 40) as run:
            await_attach(target, run)
            os.killpg(run.process.pid, signal.SIGTSTP)
            wait_for(lambda: "gdbserver" not in run.processes(), "the guard's deadline")
            assert target.is_free()
            os.killpg(run.process.pid, signal.SIGCONT)
            assert hits(run.report()["locks"][-1]) > 0
        target.check_unharmed()


def test_a_gdb_that_hangs_is_given_up():
    with patient() as target:
        with watching(target, *LONG_WATCH) as run:
            await_attach(target, run)
            run.send(signal.SIGSTOP, "gdb")
            assert "gdb stopped answering" in str(run.report()["notes"])
        target.check_unharmed()


def test_a_guard_that_is_stopped_is_woken_to_release_the_target():
    with patient() as target:
        with watching(target, *LONG_WATCH) as run:
            await_attach(target, run)
            run.send(signal.SIGSTOP, "watch-guard")
            assert len(run.report()["locks"]) == 10
        target.check_unharmed()


def test_a_gdbserver_that_dies_between_hits_leaves_nothing_armed():
    with patient("quiet") as target:
        with watching(target) as run:
            await_attach(target, run)
            time.sleep(0.3)  # most likely armed by then; the outcome must be the same if not
            run.send(signal.SIGKILL, "gdbserver")
            assert "gdbserver quit unexpectedly" in str(run.report()["notes"])
        target.check_unharmed()


def test_stdout_is_a_closed_pipe():
    with patient() as target:
        with watching(target, "-m", 2) as run:
            run.process.stdout.close()
            assert run.process.wait(PATIENCE_S) == 0
        target.check_unharmed()


def test_every_signal_reaches_the_target_and_none_is_a_hit():
    with patient("signals") as target:
        result = report("-f", target.ranking)
        assert target.check_unharmed()["sent"] > 0
    assert all(hits(lock) > 0 for lock in result["locks"])
    assert {row["thread"] for row in result["samples"]} == {"user"}


@pytest.mark.parametrize("watcher", ["gdb", pytest.param("perf", marks=needs_root)])
def test_forks_and_passing_threads_are_unharmed(watcher):
    with patient("churn") as target:
        result = report("-f", target.ranking, "--watch", watcher, "-m", 1, *LONG_WATCH)
        assert target.check_unharmed()["children"] > 0
    assert hits(result["locks"][0]) > 0


def test_vector_registers_are_left_as_they_were():
    with patient("vectors") as target:
        result = report("-f", target.ranking)
        account = target.check_unharmed()
    assert all(hits(lock) for lock in result["locks"])
    assert account["checks"] > 0 and account["garbled"] == 0


def test_an_exec_ends_the_watch():
    with patient() as target:
        with watching(target, *LONG_WATCH) as run:
            await_attach(target, run)
            target.process.send_signal(signal.SIGUSR2)
            assert "started another program" in str(run.report()["notes"])
        assert target.process.stdout.readline() == "ready\n"
        target.check_unharmed()


def test_a_target_that_exits_still_gets_its_report():
    with patient() as target, watching(target, *LONG_WATCH) as run:
        await_attach(target, run)
        target.process.terminate()
        assert "the target exited" in str(run.report()["notes"])
        assert target.process.wait(PATIENCE_S) == 0


def test_a_stopped_target_stays_stopped():
    with patient() as target:
        target.process.send_signal(signal.SIGSTOP)
        wait_for(target.is_stopped, "the stop")
        with watching(target, *LONG_WATCH) as run:
            assert "stopped" in str(run.report()["notes"])
        resume(target)


def test_a_stop_during_the_watch_kills_nothing_and_holds():
    """Aimed at the first hits. docs/safety.md tells why a stop can be lost."""
    chance, held = random.Random(FIRST_SEED), 0
    for _ in range(FAULT_RUNS):
        with patient(chance.choice(["busy", "busy", "contended", "churn"])) as target:
            with watching(target, "-m", 3, *LONG_WATCH) as run:
                await_end_of_attach(target, run)
                time.sleep(chance.uniform(0, 0.025))
                target.process.send_signal(signal.SIGSTOP)
                notes = str(run.report()["notes"])
            assert "failed" not in notes
            if "stopped" in notes or any(state == "T" for state, _ in target.threads()):
                resume(target)
                held += 1
            else:
                target.process.send_signal(signal.SIGCONT)
                target.check_unharmed(strays=1)
    assert held >= 0.8 * FAULT_RUNS


def test_a_hit_that_is_reported_as_a_bare_sigtrap_is_not_passed_on():
    with patient("belated") as target:
        report("-f", target.ranking, "-m", 1, *LONG_WATCH)
        assert target.check_unharmed()["checks"] == 1


def test_sigcont_from_outside_does_not_stall_the_detach():
    """Each one discards the SIGSTOPs with which gdbserver reaches the threads."""
    with patient() as target:
        with watching(target, "-m", 3) as run:
            while run.process.poll() is None and "gdbserver" not in run.processes():
                target.process.send_signal(signal.SIGCONT)
            for _ in range(3000):
                target.process.send_signal(signal.SIGCONT)
                time.sleep(0.0001)
            assert len(run.report()["locks"]) == 10
        target.check_unharmed(strays=None)

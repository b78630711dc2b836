"""`whylock doctor`."""
import json
import os
import shutil

from harness import build, needs_root, running, whylock


def doctor(*args, **options):
    result = json.loads(whylock("doctor", "--format", "json", *args, **options).stdout)
    return {(check["kind"], check["name"]): check for check in result["checks"]}, result["target"]


def with_programs(directory, *names):
    """A PATH without SystemTap, which takes minutes where it works and has tests of its own."""
    for name in names:
        (directory / name).symlink_to(shutil.which(name))
    return {**os.environ, "PATH": str(directory)}


@needs_root
def test_what_works_for_root(tmp_path):
    checks, target = doctor(env=with_programs(tmp_path, "gdb", "gdbserver"))
    assert [key for key, check in checks.items() if not check["works"]] == [("tracer", "stap")]
    assert len(checks) == 7 and target is None


def test_a_missing_program_gets_its_package(tmp_path):
    output = whylock("doctor", env=with_programs(tmp_path)).stdout
    assert "gdb is not installed" in output and "apt install gdb" in output
    assert "see 'whylock doctor'" not in output


def test_a_refusal_gets_the_exact_remedy():
    checks, _ = doctor(privileged=False)
    assert checks["tracer", "proc"]["works"] and checks["watcher", "gdb"]["works"]
    remedy = checks["tracer", "bpf"]["remedy"]
    assert "sudo" in remedy and "CAP_BPF" in remedy and "--cap-add" in remedy
    assert all(check["works"] or check["remedy"] for check in checks.values())


def test_a_targets_symbols(tmp_path):
    for flags, level in [((), "full"), (("-g0",), "names"), (("-s",), "exported")]:
        with running(build("shop.c", *flags)) as process:
            _, target = doctor("-p", process.pid, env=with_programs(tmp_path))
        assert target["access"]["works"]
        assert target["modules"][0]["symbols"] == level
        assert (target["modules"][0]["remedy"] is None) == (level == "full")


@needs_root
def test_a_target_out_of_reach():
    with running(build("shop.c")) as process:
        output = whylock("doctor", "-p", process.pid, privileged=False).stdout
    assert "cannot read its memory" in output and "CAP_SYS_PTRACE" in output


def test_bad_arguments():
    assert "--format" in whylock("doctor", "--format", "xml", status=2).stderr
    assert "not a command" in whylock("doctor", "--", "true", status=2).stderr

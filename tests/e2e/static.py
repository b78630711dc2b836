"""WHYLOCK_STATIC alone in a root, and in a tool image. scripts/package-test runs this."""
import json
import os
import pathlib
import re
import shutil
import subprocess

import pytest
from containers import container, podman
from harness import DATA, PATIENCE_S, ROOT, build, functions

STATIC = pathlib.Path(os.environ["WHYLOCK_STATIC"])
IN_ROOT = """
for d in proc sys; do mount --rbind /$d "$0/$d"; done
exec env -i "$(command -v chroot)" "$0" /whylock "$@"
"""


@pytest.fixture(name="alone")
def _alone(tmp_path):
    """Runs it where there is no library, no /dev, no /etc and no /tmp."""
    tmp_path.chmod(0o755)
    for directory in "proc", "sys":
        (tmp_path / directory).mkdir()
    shutil.copy(STATIC, tmp_path / "whylock")
    shutil.copy(build(ROOT / "examples/shop.c", "-static", "-D_GNU_SOURCE"), tmp_path)
    return lambda *args, **options: subprocess.run(
        ["unshare", "--mount", "sh", "-ec", IN_ROOT, tmp_path, *map(str, args)],
        capture_output=True, timeout=PATIENCE_S, **options)


def check(report, tracer):
    top = report["locks"][0]
    assert report["tracer"] == tracer, report["notes"]
    assert top["name"] == "cache.shards[3].mu"
    assert "compact" in functions(top["holders"][0])
    return top


def test_it_traces_watches_names_and_reports_in_an_empty_root(alone):
    result = alone("-d", 1, "-m", 1, "--format", "json", "--", "/shop")
    assert result.returncode == 0, result.stderr
    report = json.loads(result.stdout)
    assert {"lookup", "compact"} & set(functions(check(report, "sched")["watched"][0]))
    assert report["watcher"] == "perf"
    assert any("without gdb, which adds" in note for note in report["notes"])
    page = alone("report", "-", "--format", "html", input=result.stdout).stdout
    assert b"cache.shards[3].mu" in page


def test_it_needs_no_module_of_the_c_library(alone, tmp_path):
    saved = DATA / "reports/format1.json"
    shown = alone("report", "-", input=saved.read_bytes()).stdout
    assert alone("report", "-", input=saved.read_text().encode("utf-16")).stdout == shown != b""
    (tmp_path / "etc").mkdir()
    (tmp_path / "etc/nsswitch.conf").write_text("passwd: systemd\ngroup: systemd\n")
    (tmp_path / "etc/passwd").write_text("clerk:x:4242:4242::/:/\n")
    assert alone("-d", 0.2, "--watch", "none", "--user", "clerk", "--", "/shop").returncode == 0


def test_the_notices_cover_what_is_linked_in():
    notices = pathlib.Path(f"{STATIC}.licenses").read_text()
    assert set(re.findall(r"^======== ([\w.+-]+)[=/]", notices, re.M)) >= {
        "glibc", "glib2.0", "elfutils", "libbpf", "libunwind", "capstone", "jansson", "libiberty",
        "ncurses", "zlib"}
    assert "GNU LESSER GENERAL PUBLIC LICENSE" in notices


@pytest.fixture(scope="module", name="beside_shop")
def _beside_shop():
    """Runs the tool image in another container's PID namespace, with only what the options add."""
    podman("build", "--pull-never", "-t", "whylock", "-f", ROOT / "packaging/Containerfile",
           STATIC.parent)
    with container("shop"):
        yield lambda *options: json.loads(podman(
            "run", "--rm", "--pid", "container:shop", "--cap-drop", "all", *options, "whylock",
            "-p", 1, "--children", "-d", 1, "-m", 1, "--format", "json"))


def test_a_second_container_does_the_main_job(beside_shop):
    report = beside_shop("--cap-add", "SYS_PTRACE,BPF,PERFMON",
                         "--security-opt", "seccomp=unconfined")
    assert check(report, "sched")["watched"], report["notes"]


def test_the_default_seccomp_profile_leaves_the_proc_tracer(beside_shop):
    check(beside_shop("--cap-add", "SYS_PTRACE,DAC_READ_SEARCH"), "proc")

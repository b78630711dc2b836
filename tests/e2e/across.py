"""x86-64's files, read by WHYLOCK_ARM64, for scripts/cross-test. The matrix tests the reverse."""
import json
import os
import subprocess

import pytest
from harness import DATA, PATIENCE_S, ROOT, build, needs_root, whylock


def on_arm64(*args):
    return subprocess.check_output(["qemu-aarch64", os.environ["WHYLOCK_ARM64"], *map(str, args)],
                                   text=True, timeout=PATIENCE_S)


@pytest.mark.parametrize("form", ["text", "folded"])
def test_a_report_reads_the_same(form):
    args = "report", DATA / "reports/format1.json", "--format", form
    assert on_arm64(*args) == whylock(*args).stdout


@needs_root
def test_a_capture_keeps_its_syscalls_and_takes_names_from_debug_files(tmp_path):
    program = build(ROOT / "examples/shop.c", "-D_GNU_SOURCE")
    subprocess.run(["strip", "-o", tmp_path / "shop", program], check=True)
    capture = tmp_path / "shop.whylock"
    whylock("record", "-d", 1, "--watch", "none", "-o", capture, "--", tmp_path / "shop")
    named = on_arm64("report", capture, "--debug-dir", program.parent, "--format", "json")
    top = json.loads(named)["locks"][0]
    assert (top["name"], top["held_by"]["function"]) == ("cache.shards[3].mu", "compact")
    assert "clock_nanosleep" in [entry["syscall"] for entry in top["inside"]]

"""Every reader gives the same result for a file as people save and paste it."""
import functools
import gzip
import json
import re

import pytest

from harness import DATA, functions, whylock

DUMPS, RANKINGS = DATA / "dumps", DATA / "rankings"
PSTACK, JSTACK = DUMPS / "classic-pstack.txt", DUMPS / "jstack.txt"
REPORT = DATA / "reports" / "format1.json"
COMMANDS = {DUMPS: ["stacks"], RANKINGS: ["--watch", "none", "-f"], REPORT.parent: ["report"]}


def run(command, data, **options):
    return whylock(*command, "-", "--format", "json", input=data, errors=None, **options)


def read(folder, text):
    data = text if isinstance(text, bytes) else text.encode()
    result = json.loads(run(COMMANDS[folder], data).stdout)
    result["notes"] = [note for note in result["notes"] if not note.startswith("Skipped")]
    return result


@functools.lru_cache(maxsize=None)
def clean(path):
    return read(path.parent, path.read_bytes())


def each_line(before, after=""):
    return lambda text: "".join(f"{before}{line}{after}\n" for line in text.splitlines())


FORMS = {
    "gzip": lambda text: gzip.compress(text.encode()),
    "two gzips joined": lambda text: b"".join(gzip.compress(part.encode())
                                              for part in (text[:100], text[100:])),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "backticks": lambda text: f"`{text.strip()}`",
    "backticks on each line": each_line("`", "`"),
    "fenced in a mail": lambda text: each_line("> ")(f"It hangs:\n```text\n{text}\n```\nThanks"),
    "journal": each_line("Mar 04 09:15:02 stage-3 dump-stacks[8140]: "),
    "container log": each_line("2024-03-04T09:15:02.123456789Z stdout F "),
}


@pytest.mark.parametrize("path", [PSTACK, JSTACK, REPORT, *(RANKINGS / f"{name}.txt" for name in (
    "bracketed-name", "futexctn", "perf-script", "strace"))], ids=lambda path: path.stem)
def test_every_form_reads_like_the_clean_file(path):
    for name, form in FORMS.items():
        assert read(path.parent, form(path.read_text())) == clean(path), name


@pytest.mark.parametrize("name", ["in-backticks", "backticks-on-each-line", "from-the-journal",
                                  "stray-last-frame"])
def test_pasted_dumps(name):
    assert clean(DUMPS / f"{name}.txt") == clean(PSTACK)


@pytest.mark.parametrize("path", [PSTACK, REPORT, RANKINGS / "strace.txt"], ids=lambda p: p.stem)
def test_damaged_gzip_is_refused(path):
    packed = gzip.compress(path.read_bytes())
    assert b"cut short" in run(COMMANDS[path.parent], packed[:-20], status=1).stderr
    assert b"damaged" in run(COMMANDS[path.parent], packed[:-8] + bytes(8), status=1).stderr


def test_frames_that_gdb_prints_again_are_not_counted():
    again = "(gdb) frame 1\n#1  0x0000000000400900 in main ()\n"
    assert read(DUMPS, PSTACK.read_text() + again) == clean(PSTACK)
    lone = "#0  0x10 in poll ()\n"
    assert [row["count"] for row in read(DUMPS, lone * 3)["stacks"]] == [3]
    assert [row["count"] for row in read(DUMPS, lone * 2 + "#1  0x20 in f ()\n")["stacks"]] == [1]


@pytest.mark.parametrize("whole, last, name", [
    ("Thread 1 (LWP 7):\n#0  0x10 in poll ()\n", "#1  0x20 in serve_all (port=80)", "serve_all"),
    ("TID 7:\n#0  0x10 poll\n", "#1  0x20 _start", "_start"),
    ('"main" #1 nid=0x7 runnable\n\tat poll(A.java:1)\n', "\tat A.main(A.java:2)", "A.main"),
])
def test_a_dump_cut_anywhere_in_its_last_frame(whole, last, name):
    for length in range(last.index(" ") + 2, len(last)):
        result = read(DUMPS, whole + last[:length])
        [row] = result["stacks"]
        assert functions(row) in (["poll"], ["poll", name]), last[:length]
        assert row["cut"] and "breaks off" in result["notes"][0], last[:length]
    result = read(DUMPS, whole + last)
    assert functions(result["stacks"][0]) == ["poll", name] and not result["notes"]


def test_a_last_record_that_may_be_cut_off_is_skipped_with_that_cause():
    whole = (RANKINGS / "perf-script.txt").read_bytes()
    for data, cut in (whole, False), (whole[:-1], True), (whole[:-2], True):
        notes = json.loads(run(COMMANDS[RANKINGS], data).stdout)["notes"]
        assert "Skipped 1 line that is no record: line 1." in notes
        assert any("last line: it has no newline" in note for note in notes) == cut


def test_jstack_gives_states_monitors_and_owners():
    result = clean(JSTACK)
    threads = {row["thread"]: row for row in result["threads"]}
    assert len(threads) == 13 and threads["compactor"]["tid"] == 0xc93
    assert [threads[name]["state"] for name in ('buyer "2"', "poster", "listener", "compactor")] \
        == ["mutex", "mutex", "condvar", "sleep"]
    deadlock, cart, ledger, *crossed = result["notes"]
    assert deadlock == 'Deadlock: "east" waits for "west", which waits for "east".'
    assert cart.startswith('2 threads in Jam$Cart.add wait for Jam$Cart <0x687686c28>. "compactor" '
                           "took it in Jam$Cart.compact")
    assert "ReentrantLock" in ledger and '"auditor" holds it' in ledger
    assert len(crossed) == 2


def test_jstack_of_other_versions_and_flags():
    text = JSTACK.read_text()
    decimal = re.sub(r"nid=(0x\w+)", lambda match: f"nid={int(match[1], 16)}", text)
    assert read(DUMPS, decimal) == clean(JSTACK)
    assert any("jstack -l" in note for note in read(DUMPS, re.sub(r"\t- <.*", "", text))["notes"])
    twice = read(DUMPS, text * 2)
    assert {row["count"] for row in twice["threads"]} == {2}
    assert twice["notes"] == clean(JSTACK)["notes"]


@pytest.mark.parametrize("name", ["strace", "strace-terminal", "perf-script"])
def test_decimal_commas(name):
    path = RANKINGS / f"{name}.txt"
    assert read(RANKINGS, re.sub(r"(\d)\.(\d{6})", r"\1,\2", path.read_text())) == clean(path)


def test_futexctn_summary_is_by_process():
    result = read(RANKINGS, "".join(
        f"shop[{pid}] lock 0x1000 contended 2 times, {pid} avg usecs [max: 900 usecs]\n"
        "     usecs               : count    distribution\n" for pid in (100, 200)))
    assert (result["target"]["pid"], result["locks"][0]["wait_ns"]) == (200, 400_000)
    assert any("pid 100" in note for note in result["notes"])


@pytest.mark.parametrize("name, partial", [("futexctn", True), ("perf-script-per-thread", True),
                                           ("strace", False)])
def test_tools_that_miss_rwlocks_say_so(name, partial):
    assert any("rwlocks" in note for note in clean(RANKINGS / f"{name}.txt")["notes"]) == partial

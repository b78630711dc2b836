"""`record` on a host without symbols, and `report` where they are."""
import base64
import functools
import gzip
import json
import os
import shutil
import subprocess

import pytest

from harness import ROOT, build, needs_root, scratch, whylock

SHOP = ROOT / "examples" / "shop.c"
SECRET = "hunter2-hunter2"

pytestmark = needs_root


@functools.lru_cache(maxsize=None)
def recorded():
    """The capture of a stripped demo that is gone since, and the folder with its debug file."""
    host, desk = scratch() / "host", scratch() / "desk"
    host.mkdir()
    desk.mkdir()
    program = build(SHOP, "-D_GNU_SOURCE")
    subprocess.run(["objcopy", "--only-keep-debug", program, desk / "any-name"], check=True)
    subprocess.run(["strip", program, "-o", host / "shop"], check=True)
    whylock("record", "-d", 1, "-o", scratch() / "shop.whylock", "--", host / "shop",
            env={**os.environ, "PASSWORD": SECRET})
    shutil.rmtree(host)
    return scratch() / "shop.whylock", desk


def read(*args):
    return json.loads(whylock("report", *args, "--format", "json", privileged=False).stdout)


def test_debug_files_name_the_lock_its_holder_and_the_line():
    capture, desk = recorded()
    lock = read(capture, "--debug-dir", desk)["locks"][0]
    assert (lock["name"], lock["name_guessed"]) == ("cache.shards[3].mu", False)
    assert lock["held_by"]["function"] == "compact"
    lines = SHOP.read_text().splitlines()
    assert "pthread_mutex_unlock" in lines[lock["held_by"]["line"] - 1]
    assert lock["site"]["function"] == "lookup"
    assert any("lookup" in [frame["function"] for frame in hit["stack"]] for hit in lock["watched"])


def test_without_debug_files_it_has_the_same_figures_and_the_build_id():
    capture, desk = recorded()
    bare, named = read(capture), read(capture, "--debug-dir", desk)
    for key in "address", "kind", "waits", "wait_ns", "max_wait_ns":
        assert bare["locks"][0][key] == named["locks"][0][key]
    holder = bare["locks"][0]["held_by"]
    assert holder["function"] is None and holder["module"].endswith("/host/shop")
    notes = subprocess.check_output(["readelf", "-n", desk / "any-name"], text=True)
    module, = [entry for entry in bare["modules"] if entry["path"] == holder["module"]]
    assert f"Build ID: {module['build_id']}" in notes


def test_a_debug_file_of_another_build_names_nothing(tmp_path):
    shutil.copy(build(SHOP, "-D_GNU_SOURCE", "-O1"), tmp_path / "shop")
    report = whylock("report", recorded()[0], "--debug-dir", tmp_path, "--format", "json").stdout
    assert "compact" not in report and "cache.shards" not in report


def test_it_holds_only_the_bytes_around_each_lock():
    text = gzip.decompress(recorded()[0].read_bytes()).decode()
    memory = [base64.b64decode(tally["nearby"]) for tally in json.loads(text)["tallies"]
              if "nearby" in tally]
    assert {len(around) for around in memory} == {96}
    assert SECRET not in text and not any(SECRET.encode() in around for around in memory)


def test_pprof_has_mappings_and_addresses(tmp_path):
    whylock("report", recorded()[0], "-o", tmp_path / "shop.pb.gz")
    raw = subprocess.check_output(["go", "tool", "pprof", "-raw", "-symbolize=none",
                                   tmp_path / "shop.pb.gz"], text=True)
    locations, mappings = raw.split("Locations")[1].split("Mappings")
    module, = [entry for entry in read(recorded()[0])["modules"] if entry["path"].endswith("/shop")]
    assert f"{module['path']} {module['build_id']}" in mappings
    addresses = [int(line.split()[1], 16) for line in locations.splitlines() if " M=" in line]
    assert any(int(module["start"], 16) <= at < int(module["end"], 16) for at in addresses)
    assert 0 not in addresses


@pytest.mark.parametrize("args, cause", [
    ((), "give -o FILE.whylock"), (("-o", "x", "--format", "json"), "Unknown option --format")])
def test_wrong_usage_is_refused_before_anything_runs(args, cause, tmp_path):
    result = whylock("record", *args, "--", "touch", "ran", status=2, cwd=tmp_path)
    assert cause in result.stderr and not list(tmp_path.iterdir())

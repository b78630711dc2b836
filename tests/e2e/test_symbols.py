"""Stacks and names of locks, across compilers, C libraries and languages."""
import functools
import os
import subprocess

import pytest

from harness import (TARGETS, build, functions, launched, needs_root, running, scratch, truth,
                     wait_for, whylock)
from sleeping import (NO_SYSTEM_DEBUG, frame_of, line_of, look, parked, starting_at, waiter_in)

SLEEPERS = 10
MAX_FRAMES = 256
BUILDS = {
    "gcc-O2": ("gcc",),
    "gcc-O0": ("gcc", "-O0"),
    "clang-O2": ("clang",),
    "clang-O0": ("clang", "-O0"),
    "frame-pointers": ("gcc", "-fno-omit-frame-pointer"),
    "no-pie-dwarf4": ("gcc", "-no-pie", "-gdwarf-4", "-gz"),
    "lto": ("gcc", "-flto"),
    "split-dwarf": ("gcc", "-gsplit-dwarf"),
    "static": ("gcc", "-static"),
    "debug-frame": ("gcc", "-fno-asynchronous-unwind-tables"),
    "musl": ("musl-gcc",),
    "musl-static": ("musl-gcc", "-static"),
}


@functools.lru_cache(maxsize=None)
def rows_of(compiler, *flags, source="parked.c", sleepers=SLEEPERS):
    with parked(sleepers, build(source, *flags, compiler=compiler)) as process:
        return look(process.pid, env=NO_SYSTEM_DEBUG)


def named(rows):
    return {row["name"]: row for row in rows}


@pytest.mark.parametrize("variant", BUILDS)
def test_inlined_frames_have_their_lines(variant):
    site = waiter_in(rows_of(*BUILDS[variant]), "innermost")
    chain = ["innermost", "middle", "outer", "inlining"]
    assert starting_at(site, "innermost", 4) == chain
    for function in chain:
        frame = frame_of(site, function)
        assert frame["file"] == str(TARGETS / "parked.c")
        assert frame["line"] == line_of("parked.c", f"line: {function} ")
    assert not site["cut"]


@pytest.mark.parametrize("variant", BUILDS)
def test_stacks_are_whole_through_signals_and_switches(variant):
    rows = rows_of(*BUILDS[variant])
    site = waiter_in(rows, "in_handler")
    assert "signalled" in functions(site) and not site["cut"]
    site = waiter_in(rows, "dispatch")
    assert starting_at(site, "dispatch", 2) == ["dispatch", "switching"] and not site["cut"]


@pytest.mark.parametrize("variant", ["gcc-O2", "gcc-O0", "musl"])
def test_a_very_deep_stack_is_cut_and_says_so(variant):
    site = waiter_in(rows_of(*BUILDS[variant]), "recurse")
    assert site["cut"] and "deep" not in functions(site)
    assert MAX_FRAMES - 10 < functions(site).count("recurse") <= MAX_FRAMES


@needs_root
def test_generated_code_is_walked_by_its_frame_pointer():
    with parked(SLEEPERS, build("parked.c")) as process:
        site = waiter_in(look(process.pid, tracer="bpf"), "jitted")
    generated = site["stack"][functions(site).index("jitted") - 1]
    assert generated["function"] is None and generated["module"] is None


@pytest.mark.parametrize("variant", BUILDS)
def test_static_locks_are_named_down_to_the_member(variant):
    rows = named(rows_of(*BUILDS[variant]))
    assert {"plain", "table.shards[2][3].mu", "row[2]", "next_id::guard", "table.either.inner",
            "table.rw", "table.permits"} <= rows.keys()
    assert any(name.startswith("arena+0x4") for name in rows)
    assert rows["row[2]"]["type"] == "pthread_mutex_t"
    assert rows["row[2]"]["declared"] == f"parked.c:{line_of('parked.c', 'row[4]')}"
    assert rows["table.rw"]["type"] == "pthread_rwlock_t"


def test_a_lock_starts_where_its_type_does():
    with parked(SLEEPERS, build("parked.c")) as process:
        rows = named(look(process.pid))
        assert rows["table.rw"]["address"] == truth(process)["rw"]


def test_a_symbol_table_alone_gives_symbol_and_offset():
    rows = rows_of("gcc", "-g0")
    assert {"plain", "row+0x50", "guard"} <= named(rows).keys()
    site = waiter_in(rows, "outer")
    assert starting_at(site, "outer", 2) == ["outer", "inlining"]
    assert frame_of(site, "outer")["line"] is None


def test_a_stripped_function_never_borrows_its_neighbours_name():
    """Only the functions that are not static are exported."""
    rows = rows_of("gcc", "-s", "-rdynamic")
    site = waiter_in(rows, "outer")
    assert starting_at(site, "outer", 2) == ["outer", None] and not site["cut"]
    assert "__lll_lock_wait_private" not in functions(site)


@pytest.mark.parametrize("compiler", ["gcc", "musl-gcc"])
def test_a_stripped_static_program_has_whole_unnamed_stacks(compiler):
    sites = [site for row in rows_of(compiler, "-s", "-static") for site in row["waiters"]]
    assert all(set(functions(site)) == {None} for site in sites)
    assert sum(site["cut"] for site in sites) <= 2  # the deep one, and the generated code


@pytest.mark.parametrize("env", [os.environ, NO_SYSTEM_DEBUG], ids=["as-installed", "hidden"])
def test_libc_functions_have_their_public_names(env):
    with parked(SLEEPERS, build("parked.c")) as process:
        rows = look(process.pid, env=env)
    for caller, callee in [("innermost", "pthread_mutex_lock"), ("permitted", "sem_wait"),
                           ("reading", "pthread_rwlock_rdlock")]:
        assert starting_at(waiter_in(rows, caller), callee, 2) == [callee, caller]


@pytest.mark.parametrize("variant", [("g++",), ("g++", "-O0"), ("clang++",),
                                     ("g++", "-fdebug-types-section")], ids=" ".join)
def test_cpp(variant):
    rows = rows_of(*variant, source="parked_cpp.cc", sleepers=4)
    assert {name: row["type"] for name, row in named(rows).items()} == {
        "billing::shards[2].mu_": "std::mutex",
        "billing::Ledger::index_lock": "std::shared_timed_mutex",
        "billing::Ledger::registry::instance.lock": "std::recursive_mutex",
        "billing::wrapped.raw": "pthread_mutex_t",
    }
    assert starting_at(waiter_in(rows, "billing::Shard::put"), "std::mutex::lock", 3) == [
        "std::mutex::lock", "std::lock_guard::lock_guard", "billing::Shard::put"]
    assert starting_at(waiter_in(rows, "billing::audit"), "billing::Mutex::Lock", 2) == [
        "billing::Mutex::Lock", "billing::audit"]


@pytest.mark.parametrize("mangling", [[], ["-Csymbol-mangling-version=v0"]], ids=["legacy", "v0"])
def test_rust(mangling, tmp_path):
    program = tmp_path / "shop"
    subprocess.run(["/usr/bin/rustc", "-O", "-g", "--crate-name=shop", *mangling,
                    TARGETS / "parked_rust.rs", "-o", program], check=True)
    with parked(2, program) as process:
        rows = look(process.pid, env=NO_SYSTEM_DEBUG)
    assert named(rows)["shop::store::TABLE.rows[1]"]["type"].endswith("::Mutex")
    assert named(rows)["shop::store::INDEX"]["type"].endswith("::RwLock")
    assert not waiter_in(rows, "shop::store::Table::bump")["cut"]


def test_go(tmp_path):
    program = tmp_path / "napper"
    subprocess.run(["go", "build", "-o", program, TARGETS / "parked_go.go"], check=True,
                   env={**os.environ, "GOCACHE": str(scratch() / "go"), "GOPROXY": "off"})
    with running(program) as process:
        wait_for(lambda: "main.main;main.serve;main.nap;syscall.Nanosleep" in
                 whylock("stacks", "-p", process.pid, "--format", "folded").stdout, "Go's stack")


@needs_root
@pytest.mark.parametrize("variant", [
    ("gcc",), ("clang",), ("gcc", "-fno-plt"), ("gcc", "-fcf-protection", "-Wl,-z,ibtplt"),
    ("gcc", "-static"), ("gcc", "-s", "-rdynamic"), ("musl-gcc",)], ids=" ".join)
def test_a_holder_that_ends_with_the_unlock_is_put_back(variant):
    program = build("tailcall.c", *variant[1:], compiler=variant[0])
    result, _ = launched(0.4, "--tracer", "bpf", "--", program)
    holders = [{"waiters": row["holders"]} for row in result["locks"]]
    site = waiter_in(holders, "direct")
    assert starting_at(site, "pthread_mutex_unlock", 3) == [
        "pthread_mutex_unlock", "hold_direct", "direct"]
    if "-s" not in variant:
        assert frame_of(site, "hold_direct")["line"] == line_of("tailcall.c", "line: hold_direct")
    assert starting_at(waiter_in(holders, "wrapped"), "pthread_mutex_unlock", 4) == [
        "pthread_mutex_unlock", "release", "hold_wrapped", "wrapped"]
    assert all(functions(site).count("hold_direct") <= 1
               for row in result["locks"] for site in row["waiters"])

"""--trigger on a rare stall, and memory under --trigger and top beside threads that come and go."""
import concurrent.futures
import contextlib
import json
import os
import signal
import subprocess
import threading
import time

from harness import PATIENCE_S, WHYLOCK, build, functions, running, scratch
from measure import resident_mib

RUNS = 20
AT_ONCE = 10
CALM_S = 60
MINUTES = 30


def catches(number):
    saved = scratch() / f"stall-{number}.json"
    with running(build("rare_stall.c")) as server, subprocess.Popen(
            [WHYLOCK, "-p", str(server.pid), "--trigger", "200", "-o", saved]) as recorder:
        time.sleep(CALM_S + number % AT_ONCE)
        server.send_signal(signal.SIGUSR1)
        recorder.wait(PATIENCE_S)
    trigger = json.loads(saved.read_text())["trigger"]
    return "flush_ledger" in functions({"stack": trigger["holder_stack"] or []})


def stalls():
    build("rare_stall.c")
    with concurrent.futures.ThreadPoolExecutor(AT_ONCE) as pool:
        caught = sum(pool.map(catches, range(RUNS)))
    return [("A 300 ms hold after a minute, caught with its holder's stack", f"{caught} of {RUNS}")]


def drain(terminal):
    with contextlib.suppress(OSError):
        while os.read(terminal, 65536):
            pass


def memory(minutes):
    reader, terminal = os.openpty()
    threading.Thread(target=drain, args=[reader], daemon=True).start()
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(running(build("rare_stall.c"), "churn", env={
            **os.environ, "TRUTH_SECONDS": str(minutes * 60 + PATIENCE_S)}))
        tools = {}
        for name, words in {"--trigger": ["--trigger", "60000"], "top": ["top"]}.items():
            tools[name] = stack.enter_context(subprocess.Popen(
                [WHYLOCK, *words, "-p", str(server.pid)], stdin=terminal, stdout=terminal,
                env={**os.environ, "TERM": "xterm"}))
            stack.callback(tools[name].kill)
        sizes = []
        for _ in range(6):
            time.sleep(minutes * 10)
            sizes.append({name: resident_mib(tool.pid) for name, tool in tools.items()})
    return [(f"MiB under {name}, every {minutes / 6:g} minutes",
             ", ".join(f"{size[name]:.1f}" for size in sizes)) for name in tools]


def main(part=None, minutes=MINUTES):
    return (stalls() if part != "memory" else []) + (
        memory(float(minutes)) if part != "stalls" else [])

"""Runs the benchmarks that are named, or all."""
import importlib
import pathlib
import sys

sys.path.insert(0, str(pathlib.Path(__file__).resolve().parents[1] / "e2e"))

BENCHMARKS = ["storm", "throughput", "latency", "pauses", "scale", "gain"]

if set(sys.argv[1:]) - set(BENCHMARKS):
    sys.exit(f"the benchmarks are: {', '.join(BENCHMARKS)}")
for name in sys.argv[1:] or BENCHMARKS:
    benchmark = importlib.import_module(name)
    print(f"\n== {name}: {benchmark.__doc__.splitlines()[0]}", flush=True)
    benchmark.main()

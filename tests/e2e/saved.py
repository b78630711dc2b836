"""Saved reports for tests: the kept one, made-up ones, and real ones from targets."""
import functools
import gzip
import itertools
import json

import jsonschema

from harness import DATA, ROOT, build, running, scratch, whylock

FORMAT1 = DATA / "reports" / "format1.json"
MS = 1_000_000
_serial = itertools.count(1)


def validate(report):
    """Against the published schema, closed so that an undocumented field fails too."""
    def close(node):
        if "$ref" in node and "properties" in node:  # it extends that definition
            base = definitions[node.pop("$ref").split("/")[-1]]
            node["properties"].update(base["properties"])
            node.update(type="object", required=node["required"] + base["required"])
        return {**node, "additionalProperties": False} if "required" in node else node

    schema = (ROOT / "docs" / "report.schema.json").read_text()
    definitions = json.loads(schema)["$defs"]
    jsonschema.validate(report, json.loads(schema, object_hook=close))


def stack(*functions):
    return [{"function": name, "file": "app.c", "line": 10, "module": "/srv/app"}
            for name in functions]


def lock(name, wait_ms, site="work", **more):
    """A lock that thread 11 waited for in `site`. Each has another address."""
    wait_ns = int(wait_ms * MS)
    waiter = {"wait_ns": wait_ns, "stack": stack(site, "serve"),
              "threads": [{"tid": 11, "wait_ns": wait_ns}]}
    return {"address": hex(0x1000 * next(_serial)), "name": name, "kind": "mutex",
            "wait_ns": wait_ns, "waiters": [waiter], **more}


def save(*locks, seconds=1, **more):
    """Writes a report with few fields besides these, and returns its path."""
    path = scratch() / f"saved-{next(_serial)}.json"
    report = {"format": 1, "target": {"pid": 10, "command": "app"}, "tracer": "bpf",
              "duration_ns": seconds * 1000 * MS, "locks": locks, **more}
    path.write_text(json.dumps(report))
    return path


@functools.lru_cache(maxsize=None)
def traced(source, *args, flags=(), options=()):
    """Investigates a target, and returns the path of the report."""
    path = scratch() / f"traced-{next(_serial)}.json"
    with running(build(source, *flags), *args) as target:
        whylock("-p", target.pid, "-d", 1, "-o", path, *options)
    return path


def unsampled(pid, *options):
    """The path of a capture as a host without CPU samples would make it: it has no top stack."""
    path = scratch() / f"unsampled-{next(_serial)}.whylock"
    whylock("record", "-p", pid, "-d", 0.3, "-o", path, *options)
    path.write_text(json.dumps({**json.loads(gzip.decompress(path.read_bytes())), "stretches": []}))
    return path


def odd_names():
    return traced("oddnames.c", flags=("-g0",))


def total(report, key="wait_ns"):
    return sum(row[key] for row in [*report["locks"], report["other"]])

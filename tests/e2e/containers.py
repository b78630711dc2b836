"""podman, with a store of its own and no registry or network."""
import contextlib
import functools
import os
import shutil
import subprocess

from harness import PATIENCE_S, ROOT, build, scratch, wait_for

# crun refuses hosts that mount both versions of cgroups. podman's limits can be above a host's.
ENGINE = """
[containers]
netns = "none"
default_ulimits = ["nofile=1024:1024", "nproc=1024:1024"]
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "none"
tmp_dir = "{0}/tmp"
"""
STORAGE = """
[storage]
driver = "vfs"
graphroot = "{0}/images"
runroot = "{0}/run"
"""
SHOP = """
FROM scratch
COPY busybox shop /
USER 65534
CMD ["/busybox", "sh", "-c", "/shop; exit"]
"""


@functools.lru_cache(maxsize=None)
def environment():
    """Its PATH has podman and no other engine."""
    home = scratch() / "podman"
    (home / "bin").mkdir(parents=True)
    (home / "bin/podman").symlink_to(shutil.which("podman"))
    (home / "engine.conf").write_text(ENGINE.format(home))
    (home / "storage.conf").write_text(STORAGE.format(home))
    return {**os.environ, "PATH": str(home / "bin"), "CONTAINERS_CONF": str(home / "engine.conf"),
            "CONTAINERS_STORAGE_CONF": str(home / "storage.conf")}


def podman(*args):
    result = subprocess.run(["podman", *map(str, args)], capture_output=True, text=True,
                            env={**environment(), "PATH": os.environ["PATH"]}, timeout=PATIENCE_S)
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


def is_cleaning_up():
    """A container's monitor outlives it, and goes on writing to the store."""
    return subprocess.run(["pgrep", "-f", scratch() / "podman"], capture_output=True).stdout


@contextlib.contextmanager
def container(name):
    """Runs the example server behind a script, as nobody. Gives the container's id."""
    context = scratch() / "shop-image"
    context.mkdir(exist_ok=True)
    shutil.copy(shutil.which("busybox"), context)
    shutil.copy(build(ROOT / "examples/shop.c", "-static", "-D_GNU_SOURCE"), context)
    (context / "Containerfile").write_text(SHOP)
    podman("build", "--pull-never", "-t", "shop", context)
    try:
        identifier = podman("run", "--pull=never", "-d", "--name", name, "shop")
        wait_for(lambda: "/shop" in podman("top", name, "args").splitlines()[-1].split()[:1])
        yield identifier
    finally:
        podman("rm", "--all", "--force", "--time", 0)
        wait_for(lambda: not is_cleaning_up(), "podman's monitors")

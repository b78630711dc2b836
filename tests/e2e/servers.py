"""Real servers from Debian's packages, under load. Each is a context manager that gives a Server
once it is busy, and ends both the server and its load on the way out."""
import contextlib
import dataclasses
import getpass
import os
import pathlib
import pwd
import re
import shutil
import signal
import socket
import subprocess
import tempfile
import urllib.request

from harness import PATIENCE_S, wait_for

FOREVER_S = 3600
PATH = os.environ["PATH"] + ":/usr/sbin"


@dataclasses.dataclass
class Server:
    process: subprocess.Popen
    load: subprocess.Popen
    output: pathlib.Path  # the load's
    socket: pathlib.Path = None

    @property
    def pid(self):
        return self.process.pid

    def finish(self, interrupt=False):
        """Waits for the load to end, and returns what it printed."""
        if interrupt:
            self.load.send_signal(signal.SIGINT)
        self.load.wait(PATIENCE_S)
        return self.output.read_text(errors="replace")


class _Site(contextlib.ExitStack):
    """A directory, and the processes that work in it."""

    def __enter__(self):
        super().__enter__()
        self.path = pathlib.Path(self.enter_context(tempfile.TemporaryDirectory()))
        return self

    def start(self, log, *command, **variables):
        with open(self.path / log, "w") as output:
            process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output,
                                       stderr=output, env={**os.environ, "PATH": PATH, **variables})
        self.callback(process.wait)
        self.callback(process.kill)
        return process

    def run(self, *command):
        return self.start("setup.log", *command).wait(PATIENCE_S) == 0

    def says(self, log, text):
        return text in (self.path / log).read_text(errors="replace")


def _threads(process):
    assert process.poll() is None, f"{process.args[0]} has exited"
    return len(os.listdir(f"/proc/{process.pid}/task"))


@contextlib.contextmanager
def rocksdb(shard_bits=0, seconds=FOREVER_S, threads=8):
    """Threads read through a block cache of 2 ** shard_bits shards."""
    with _Site() as site:
        bench = ["db_bench", f"--db={site.path}/db", "--num=200000"]
        assert site.run(*bench, "--benchmarks=fillseq")
        process = site.start("load.log", *bench, "--use_existing_db", "--benchmarks=readrandom",
                             f"--threads={threads}", f"--cache_numshardbits={shard_bits}",
                             f"--duration={seconds}")
        wait_for(lambda: site.says("load.log", "finished") or not _threads(process), "reads")
        yield Server(process, process, site.path / "load.log")


@contextlib.contextmanager
def mariadb(query_cache=True, seconds=FOREVER_S):
    """32 clients of sysbench, over a Unix socket."""
    with _Site() as site:
        path = site.path / "socket"
        common = ["--no-defaults", f"--datadir={site.path}/data", f"--user={getpass.getuser()}"]
        assert site.run("mariadb-install-db", *common)
        process = site.start("server.log", "mariadbd", *common, f"--socket={path}",
                             "--skip-networking", "--skip-grant-tables",
                             "--innodb-flush-log-at-trx-commit=0",
                             f"--query-cache-type={int(query_cache)}",
                             f"--query-cache-size={32 * query_cache}M")
        wait_for(lambda: _threads(process) and site.run(
            "mariadb", "--no-defaults", "-S", path, "-e", "create database sbtest"), "MariaDB")
        bench = ["sysbench", "oltp_read_write", f"--mysql-socket={path}", "--mysql-user=root",
                 "--table-size=5000"]
        assert site.run(*bench, "prepare")
        load = site.start("load.log", *bench, "--threads=32", f"--time={seconds}", "run")
        wait_for(lambda: _threads(load) and site.says("load.log", "Threads started"), "sysbench")
        yield Server(process, load, site.path / "load.log", path)


def _postgresql_programs():
    """$WHYLOCK_POSTGRESQL names the folder of other programs than Debian's."""
    return pathlib.Path(os.environ.get("WHYLOCK_POSTGRESQL")
                        or max(pathlib.Path("/usr/lib/postgresql").glob("*/bin")))


def psql(directory):
    """The command for a session that prints bare rows."""
    return [_postgresql_programs() / "psql", "-XqAt", "-h", directory, "-U", "postgres"]


@contextlib.contextmanager
def postgresql(seconds=FOREVER_S):
    """16 clients of pgbench, whose transactions all change one row, over a Unix socket."""
    programs = _postgresql_programs()
    with _Site() as site:
        owner = pwd.getpwnam("nobody")
        os.chown(site.path, owner.pw_uid, owner.pw_gid)
        as_owner = ["setpriv", f"--reuid={owner.pw_uid}", f"--regid={owner.pw_gid}",
                    "--clear-groups"]
        data = ["-D", site.path / "data"]
        assert site.run(*as_owner, programs / "initdb", *data, "-U", "postgres", "-A", "trust",
                        "--no-sync", "--no-locale")
        process = site.start("server.log", *as_owner, programs / "postgres", *data, "-k", site.path,
                             "-c", "listen_addresses=", "-c", "fsync=off")
        site.callback(process.wait, PATIENCE_S)
        site.callback(process.send_signal, signal.SIGQUIT)  # which also ends its backends
        bench = [programs / "pgbench", "-h", site.path, "-U", "postgres", "postgres"]
        wait_for(lambda: _threads(process) and site.run(*bench, "-i", "-q"), "PostgreSQL")
        load = site.start("load.log", *bench, "-c", "16", "-T", str(seconds), "-P", "1")
        wait_for(lambda: _threads(load) and site.says("load.log", "progress"), "pgbench")
        yield Server(process, load, site.path / "load.log", site.path)


def _configure_trafficserver(root, port, debug):
    shutil.copytree("/etc/trafficserver", root / "etc")
    places = {"prefix": "/usr", "exec_prefix": "/usr", "bindir": "/usr/bin",
              "sbindir": "/usr/sbin", "includedir": "/usr/include",
              "libdir": "/usr/lib/trafficserver", "libexecdir": "/usr/lib/trafficserver/modules",
              "sysconfdir": root / "etc",
              "localstatedir": root, "runtimedir": root, "logdir": root, "datadir": root,
              "cachedir": root}
    settings = {"http.server_ports": f"{port}:ip-in=127.0.0.1", "admin.user_id": "#-1",
                "exec_thread.autoconfig": 0, "exec_thread.limit": 8, "exec_thread.affinity": 0,
                "http.cache.http": 0, "log.logging_enabled": 0, "crash_log_helper": "NULL",
                "dns.nameservers": "127.0.0.1", "dns.resolv_conf": "NULL",
                "diags.debug.enabled": int(debug), "diags.debug.tags": "http_seq"}
    (root / "runroot.yaml").write_text("".join(f"{k}: {v}\n" for k, v in places.items()))
    (root / "etc/storage.config").write_text("")
    (root / "etc/remap.config").write_text("map / http://127.0.0.1:1/ @plugin=generator.so\n")
    (root / "etc/records.config").write_text("".join(
        f"CONFIG proxy.config.{name} {'INT' if isinstance(value, int) else 'STRING'} {value}\n"
        for name, value in settings.items()))


def _answers(url):
    try:
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=5).close()
    except OSError:
        return False
    return True


@contextlib.contextmanager
def trafficserver(debug=True, seconds=FOREVER_S):
    """Generated responses for 32 connections of wrk, with debug logging on."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with _Site() as site:
        _configure_trafficserver(site.path, port, debug)
        process = site.start(os.devnull, "traffic_server", TS_RUNROOT=f"{site.path}/runroot.yaml")
        url = f"http://127.0.0.1:{port}/nocache/1024/x"
        wait_for(lambda: _threads(process) and _answers(url), "Traffic Server")
        load = site.start("load.log", "wrk", "-t1", "-c32", f"-d{seconds}s", "--timeout=30s", url)
        wait_for(lambda: _threads(load) > 1, "wrk")
        yield Server(process, load, site.path / "load.log")


def throughput(output):
    """Operations a second, from what db_bench, sysbench or wrk printed."""
    found = re.search(r"(\d+) ops/sec\b|transactions:.*\(([\d.]+) per|Requests/sec: +([\d.]+)",
                      output)
    return float(found[found.lastindex])

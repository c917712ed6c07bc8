#!/usr/bin/env python3
"""Times backups to MinIO on loopback beside restic's, with latency added to each request.

Both save the same files through the same proxy with as many connections. restic reads them from
the host, and pleatfs from a store that they were imported into. Every step starts with empty
caches. `--mount-files` instead times the mounting of backups with that many small files.
Run it as root, after `scripts/packages bench`, on a machine with nothing else to do.
"""
import argparse
import contextlib
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Callable, Iterator

import rig

sys.path.append(str(rig.ROOT / "tests"))
from objects.minio import KEY_ID, REGION, SECRET, Minio  # noqa: E402
from objects.proxy import Proxy  # noqa: E402

CORPORA = ["source", "binaries", "text", "numeric"]
CONNECTIONS = 6  # as many as pleatfs uses for a backup and a restore
READS_EACH = 60


class Bench:
    def __init__(self, args: argparse.Namespace, home: Path, proxy: Proxy) -> None:
        self.args, self.home, self.proxy = args, home, proxy
        self.point = home / "point"
        self.point.mkdir()
        self.table: rig.Table = {}
        self.restic = ["restic", "--quiet", "--repo", f"s3:{proxy.url}/bench/restic", "-o",
                       f"s3.connections={CONNECTIONS}"]

    def go_cold(self) -> None:
        shutil.rmtree(self.home / "cache", ignore_errors=True)
        rig.drop_caches()
        for program in [self.args.binary, "--version"], ["restic", "version"]:
            rig.run(*program)

    def time(self, row: str, work: Callable[[], object]) -> dict[str, float]:
        self.proxy.log = []
        self.table[row] = {"seconds": rig.seconds(work), "requests": len(self.proxy.log),
                           "MiB": sum(size for _, _, size in self.proxy.log) / rig.MIB}
        rig.note(f"{row}: {self.table[row]}")
        return self.table[row]

    def command(self, row: str, *argv: object) -> None:
        peak = self.home / "peak"
        self.go_cold()
        cells = self.time(row, lambda: rig.run("time", "-o", peak, "-f", "%M", *argv))
        cells["peak MiB"] = int(peak.read_text()) / 1024

    @contextlib.contextmanager
    def mounted(self, dest: str) -> Iterator[Path]:
        rig.run(self.args.binary, "mount", "-o", "at=latest", dest, self.point)
        try:
            yield self.point
        finally:
            rig.run(self.args.binary, "unmount", self.point)

    @contextlib.contextmanager
    def restic_mounted(self, files: Path) -> Iterator[Path]:
        top = self.point / "snapshots/latest" / files.relative_to("/")
        with subprocess.Popen([*self.restic, "mount", self.point],
                              stdout=subprocess.DEVNULL) as daemon:
            try:
                while not top.exists() and daemon.poll() is None:
                    time.sleep(0.05)
                yield top
            finally:
                daemon.send_signal(signal.SIGINT)


def read_whole(path: Path) -> None:
    rig.run("dd", "status=none", "bs=1M", f"if={path}", "of=/dev/null")


def read_side_by_side(paths: list[Path], clients: int) -> None:
    with ThreadPoolExecutor(clients) as pool:
        list(pool.map(Path.read_bytes, paths))


def compare_with_restic(bench: Bench) -> None:
    args, home, dest = bench.args, bench.home, "s3://bench/pleatfs"
    files = home / "files"
    files.mkdir()
    rig.get_corpora(args.corpus, CORPORA)
    rig.run("cp", "-a", args.corpus / "source", files)
    rig.run("tar", "-C", args.corpus, "-cf", files / "stream", *CORPORA)
    rig.run(args.binary, "import", files, home / "store")
    rig.run(*bench.restic, "init")

    bench.command("backup, pleatfs", args.binary, "backup", home / "store", dest)
    bench.command("backup, restic", *bench.restic, "backup", files)
    bench.command("restore as a store, pleatfs", args.binary, "restore", dest, home / "out")
    rig.run(args.binary, "verify", home / "out")
    shutil.rmtree(home / "out")
    bench.command("restore as files, pleatfs", args.binary, "restore", "--path=/", dest,
                  home / "out")
    rig.run("diff", "-rq", "--no-dereference", files, home / "out")
    shutil.rmtree(home / "out")
    bench.command("restore as files, restic", *bench.restic, "restore", "latest", "--target",
                  home / "out")

    for name, mount in ("pleatfs", bench.mounted(dest)), ("restic", bench.restic_mounted(files)):
        bench.go_cold()
        with mount as top:
            bench.time(f"sequential read, {name}", lambda: read_whole(top / "stream"))
            rig.run("cmp", top / "stream", files / "stream")


def make_small_files(bench: Bench, name: str, count: int, file_bytes: int) -> list[str]:
    """Backs up a store of files that do not compress, a thousand to a directory."""
    with rig.new_pleatfs(bench.args) as fs:
        names = [f"{number // 1000}/{number}" for number in range(count)]
        with fs.mounted() as top:
            for folder in range((count + 999) // 1000):
                (top / str(folder)).mkdir()
            for path in names:
                (top / path).write_bytes(os.urandom(file_bytes))
        bench.command(f"backup, {count} small files", fs.binary, "backup", fs.store,
                      f"s3://bench/{name}")
    return names


def compare_clients(bench: Bench) -> None:
    """The data is large enough that most reads need a request of their own."""
    names = make_small_files(bench, "small", 60000, 16384)
    for clients in 1, 16:
        chosen = random.Random(clients).sample(names, READS_EACH * clients)
        bench.go_cold()
        with bench.mounted("s3://bench/small") as top:
            cells = bench.time(f"random small files, {clients} at once", lambda: read_side_by_side(
                [top / name for name in chosen], clients))
        cells["files a second"] = len(chosen) / cells["seconds"]


def time_mounts(bench: Bench) -> None:
    for count in bench.args.mount_files:
        make_small_files(bench, str(count), count, 100)
        try:
            bench.command(f"mount, {count} files", bench.args.binary, "mount", "-o", "at=latest",
                          f"s3://bench/{count}", bench.point)
            del bench.table[f"mount, {count} files"]["peak MiB"]  # that of the parent alone
        finally:
            rig.run(bench.args.binary, "unmount", bench.point)


def main() -> None:
    parser = rig.make_parser(__doc__)
    rig.add_corpus_option(parser)
    parser.add_argument("--latency", type=float, default=20, metavar="MS",
                        help="default: %(default)s")
    parser.add_argument("--mount-files", type=int, nargs="+", metavar="COUNT")
    args = parser.parse_args()
    if os.geteuid() != 0:
        parser.error("emptying the caches needs root")
    rig.run(rig.ROOT / "scripts/setup-minio")

    with rig.scratch(args.scratch) as home, contextlib.ExitStack() as cleanup:
        minio = Minio(rig.ROOT / "build/minio/minio", home)
        cleanup.callback(minio.stop)
        minio.call("PUT", "/bench")
        proxy = Proxy(minio, is_strict=False)
        cleanup.callback(proxy.close)
        proxy.latency_s = args.latency / 1000
        os.environ.update(AWS_ENDPOINT_URL_S3=proxy.url, AWS_ACCESS_KEY_ID=KEY_ID,
                          AWS_SECRET_ACCESS_KEY=SECRET, AWS_SESSION_TOKEN="", AWS_REGION=REGION,
                          AWS_DEFAULT_REGION=REGION, no_proxy="127.0.0.1", RESTIC_PASSWORD="bench",
                          XDG_CACHE_HOME=str(home / "cache"))
        bench = Bench(args, home, proxy)
        for part in [time_mounts] if args.mount_files else [compare_with_restic, compare_clients]:
            part(bench)
    rig.report({"work": bench.table}, args.json)


if __name__ == "__main__":
    main()

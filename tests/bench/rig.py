"""What the benchmarks share: their options, the filesystems they run on, and their tables."""
import argparse
import contextlib
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, Callable, Iterator, Mapping, Sequence

ROOT = Path(__file__).resolve().parents[2]
MIB, GIB = 1 << 20, 1 << 30

Table = dict[str, dict[str, float]]


def run(*argv: object) -> str:
    return subprocess.run([str(word) for word in argv], check=True, stdout=subprocess.PIPE,
                          text=True).stdout


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def make_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binary", nargs="?", default=ROOT / "build" / "pleatfs",
                        type=lambda path: Path(path).resolve(), help="default: build/pleatfs")
    parser.add_argument("-o", dest="options", default="", help="options for pleatfs mount")
    parser.add_argument("--scratch", type=Path, default=Path("/var/tmp"), metavar="DIR",
                        help="where the filesystems are made (default: %(default)s)")
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")
    return parser


def add_corpus_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--corpus", type=Path, default=ROOT / "build" / "corpus", metavar="DIR",
                        help="where scripts/corpus keeps its data (default: build/corpus)")


def get_corpora(directory: Path, names: Sequence[str]) -> None:
    run(ROOT / "scripts" / "corpus", directory, *names)


def note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def print_table(title: str, table: Mapping[str, Mapping[str, float]]) -> None:
    """In Markdown, ready for the docs. A cell that was not measured stays empty."""
    columns = list(dict.fromkeys(column for row in table.values() for column in row))
    lines = [[title, *columns], ["---", *["---:"] * len(columns)]]
    for name, row in table.items():
        lines.append([name, *(f"{row[key]:.2f}" if key in row else "" for key in columns)])
    widths = [max(map(len, column)) for column in zip(*lines)]
    for first, *rest in lines:
        cells = [first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]
        print(f"| {' | '.join(cells)} |")
    print()


def report(tables: Mapping[str, Table], as_json: bool) -> None:
    if as_json:
        print(json.dumps(tables, indent=2))
        return
    for title, table in tables.items():
        print_table(title, table)


def drop_caches() -> None:
    run("sync")
    Path("/proc/sys/vm/drop_caches").write_text("3")


class Filesystem:
    """A directory of the host. Subclasses mount something on it."""

    def __init__(self, home: Path) -> None:
        self.top = home / "top"
        self.top.mkdir()

    def mount(self) -> None:
        pass

    def unmount(self) -> None:
        pass

    @contextlib.contextmanager
    def mounted(self) -> Iterator[Path]:
        self.mount()
        try:
            yield self.top
        finally:
            self.unmount()


class Btrfs(Filesystem):
    """On a loop device with direct I/O, so that no second page cache helps it."""

    def __init__(self, home: Path, compression: str) -> None:
        super().__init__(home)
        self.image, self.options = home / "btrfs.img", f"noatime,compress={compression}"
        run("truncate", "--size=8G", self.image)
        run("mkfs.btrfs", "--quiet", "--metadata=single", self.image)

    def mount(self) -> None:
        device = run("losetup", "--show", "--find", "--direct-io=on", self.image).strip()
        try:
            run("mount", "-o", self.options, device, self.top)
        finally:
            # A device that is in use goes when it is unmounted.
            run("losetup", "--detach", device)

    def unmount(self) -> None:
        run("umount", self.top)


class Pleatfs(Filesystem):
    def __init__(self, home: Path, binary: Path, *options: str) -> None:
        super().__init__(home)
        self.binary, self.store = binary, home / "store"
        self.flags = [f"-o{option}" for option in options if option]
        self.command("init", self.store)

    def command(self, *args: object) -> str:
        return run(self.binary, *args)

    def json(self, command: str, path: Path) -> Any:
        return json.loads(self.command(command, "--json", path))

    def mount(self) -> None:
        self.command("mount", *self.flags, self.store, self.top)

    def unmount(self) -> None:
        self.command("unmount", self.top)

    def du(self) -> int:
        return int(run("du", "-sB1", self.store).split()[0])

    def daemon_file(self, name: str) -> str:
        pid = run("pgrep", "--oldest", "--full", f"mount .*{re.escape(str(self.store))}").strip()
        return Path(f"/proc/{pid}/{name}").read_text()

    def daemon_figure(self, file: str, key: str) -> int:
        """A number that /proc keeps for the daemon."""
        return int(self.daemon_file(file).partition(f"{key}:")[2].split()[0])

    def daemon_cpu_seconds(self) -> float:
        fields = self.daemon_file("stat").rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def peak_memory(self) -> int:
        """The most bytes that the daemon has had resident since the mount."""
        return self.daemon_figure("status", "VmHWM") * 1024


@contextlib.contextmanager
def scratch(parent: Path) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="pleatfs-bench-", dir=parent) as name:
        yield Path(name).resolve()


@contextlib.contextmanager
def new_pleatfs(args: argparse.Namespace, *options: str) -> Iterator[Pleatfs]:
    with scratch(args.scratch) as home:
        yield Pleatfs(home, args.binary, args.options, *options)

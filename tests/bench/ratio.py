#!/usr/bin/env python3
"""Measures how much room each corpus takes in a store.

A ratio is the plain bytes over the growth of `du` of the store, from `init` to a clean unmount.
Everything goes in through the mount, and is compared with its source after a remount.

parts:
  btrfs      with compress=lzo and compress=zstd, data and metadata; this needs root
  written    with the default codecs
  lz4        with -o codec=lz4
  zstd       with -o codec=zstd
  optimized  after `pleatfs optimize`
  background a minute after the copy, in a mount with -o optimize=5s
  estimate   the error of `pleatfs estimate` against the stores above, in percent
  shifted    the numeric files with 1, 2 and 3 bytes put in front of each
  twice      two copies of the binaries
  zeros      1 GiB of written zeros
"""
import argparse
import json
import os
import re
import subprocess
import time
from pathlib import Path

import rig

CORPORA = ["source", "binaries", "text", "numeric", "images", "packed"]
PARTS = ["btrfs", "written", "lz4", "zstd", "optimized", "background", "estimate", "shifted",
         "twice", "zeros"]
COLUMNS = ["btrfs lzo", "btrfs zstd", "lz4", "written", "zstd", "optimized", "background"]


def files_of(tree: Path) -> list[Path]:
    return [path for path in tree.rglob("*") if path.is_file() and not path.is_symlink()]


def plain_bytes(tree: Path) -> int:
    return sum({status.st_ino: status.st_size
                for status in map(Path.stat, files_of(tree))}.values())


def growth(args: argparse.Namespace, trees: list[Path], options: str = "",
           optimize: bool = False) -> dict[str, int]:
    """The bytes that a new store grows by, as written and perhaps once optimized."""
    with rig.new_pleatfs(args, options) as fs:
        def compare() -> None:
            with fs.mounted() as top:
                for number, tree in enumerate(trees):
                    subprocess.run(["diff", "-rq", "--no-dereference", tree, top / str(number)],
                                   check=True)

        empty = fs.du()
        with fs.mounted() as top:
            for number, tree in enumerate(trees):
                rig.run("cp", "-a", "--sparse=never", tree, top / str(number))
        grown = {"written": fs.du() - empty}
        compare()
        if optimize:
            fs.command("optimize", fs.store)
            grown["optimized"] = fs.du() - empty
            compare()
        return grown


def background_growth(args: argparse.Namespace, tree: Path) -> int:
    """This is taken while the store is still mounted, so that an unmount tidies nothing."""
    with rig.new_pleatfs(args, "optimize=5s") as fs:
        empty = fs.du()
        with fs.mounted() as top:
            rig.run("cp", "-a", "--sparse=never", tree, top / "copy")
            time.sleep(60)
            grown = fs.du() - empty
        with fs.mounted() as top:
            subprocess.run(["diff", "-rq", "--no-dereference", tree, top / "copy"], check=True)
        return grown


def btrfs_growth(args: argparse.Namespace, tree: Path, compression: str) -> int:
    def used(top: Path) -> int:
        rig.run("sync", "--file-system", top)
        lines = rig.run("btrfs", "filesystem", "df", "--raw", top)
        return sum(map(int, re.findall(r"(?m)^(?:Data|Metadata).* used=(\d+)", lines)))

    with rig.scratch(args.scratch) as home, rig.Btrfs(home, compression).mounted() as top:
        empty = used(top)
        rig.run("cp", "-a", tree, top)
        return used(top) - empty


def estimate_errors(args: argparse.Namespace, tree: Path, real: dict[str, int],
                    codec: str = "auto") -> dict[str, float]:
    estimate = json.loads(rig.run(args.binary, "estimate", "--json", "--codec", codec, tree))
    return {stage: 100 * (estimate[f"{stage}_bytes"] / size - 1) for stage, size in real.items()}


def measure_corpus(args: argparse.Namespace, name: str, tables: dict[str, rig.Table]) -> None:
    tree, parts = args.corpus / name, set(args.parts)
    plain = plain_bytes(tree)
    grown = {}
    if parts & {"written", "optimized", "estimate"}:
        grown = growth(args, [tree], optimize="optimized" in parts)
    if "estimate" in parts:
        tables.setdefault("estimate's error, %", {})[name] = estimate_errors(args, tree, grown)
    if "lz4" in parts:
        grown["lz4"] = growth(args, [tree], "codec=lz4")["written"]
    if "zstd" in parts:
        as_zstd = growth(args, [tree], "codec=zstd")
        grown["zstd"] = as_zstd["written"]
        if "estimate" in parts:
            error = estimate_errors(args, tree, as_zstd, "zstd")["written"]
            tables["estimate's error, %"][name]["zstd"] = error
    if "background" in parts:
        grown["background"] = background_growth(args, tree)
    if "btrfs" in parts:
        grown |= {f"btrfs {kind}": btrfs_growth(args, tree, kind) for kind in ("lzo", "zstd")}
    if grown:
        tables.setdefault("ratio", {})[name] = {"MiB": plain / rig.MIB} | {
            part: plain / grown[part] for part in COLUMNS if part in grown}


def ratios(args: argparse.Namespace, trees: list[Path], optimize: bool) -> dict[str, float]:
    plain = sum(map(plain_bytes, trees))
    grown = growth(args, trees, optimize=optimize)
    return {"MiB": plain / rig.MIB} | {stage: plain / size for stage, size in grown.items()}


def shifted_ratios(args: argparse.Namespace, shift: int) -> dict[str, float]:
    with rig.scratch(args.scratch) as tree:
        for number, path in enumerate(files_of(args.corpus / "numeric")):
            (tree / str(number)).write_bytes(b"#" * shift + path.read_bytes())
        return ratios(args, [tree], optimize=False)


def zeros_growth(args: argparse.Namespace) -> dict[str, float]:
    with rig.scratch(args.scratch) as tree:
        rig.run("truncate", f"--size={rig.GIB}", tree / "zeros")
        return {"KiB": growth(args, [tree])["written"] / 1024}


def main() -> None:
    parser = rig.make_parser(__doc__)
    rig.add_corpus_option(parser)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS, metavar="PART")
    parser.add_argument("--only", nargs="+", choices=CORPORA, default=CORPORA, metavar="CORPUS",
                        help="these corpora alone, of: %(choices)s")
    args = parser.parse_args()
    if "btrfs" in args.parts and os.geteuid() != 0:
        parser.error("mounting btrfs needs root; choose the other --parts")
    rig.get_corpora(args.corpus, args.only)

    tables: dict[str, rig.Table] = {}
    for name in args.only:
        rig.note(name)
        measure_corpus(args, name, tables)
        if name == "numeric" and "shifted" in args.parts:
            tables.setdefault("ratio", {}).update(
                {f"numeric, shifted by {n}": shifted_ratios(args, n) for n in (1, 2, 3)})
        if name == "binaries" and "twice" in args.parts:
            tables.setdefault("ratio", {})["binaries, twice"] = ratios(
                args, [args.corpus / name] * 2, optimize="optimized" in args.parts)
    if "zeros" in args.parts:
        tables["growth"] = {"1 GiB of zeros": zeros_growth(args)}
    rig.report(tables, args.json)


if __name__ == "__main__":
    main()

"""Adds up meson's testlog.json and pytest's JUnit files into the last line of scripts/test."""
import json
import os
import sys
from collections import Counter
from pathlib import Path
from typing import Iterator, NamedTuple
from xml.etree import ElementTree


class Result(NamedTuple):
    name: str
    outcome: str
    reason: str = ""


def meson_results(path: Path) -> Iterator[Result]:
    for test in map(json.loads, path.read_text().splitlines()):
        name = f"{test['name']} ({path.stem})"
        if test["result"] == "SKIP":
            said = (test.get("stdout", "") + test.get("stderr", "")).strip()
            yield Result(name, "skipped", said.rpartition("\n")[2])
        else:
            passed = test["result"] in ("OK", "EXPECTEDFAIL")
            yield Result(name, "passed" if passed else "failed")


def pytest_results(path: Path) -> Iterator[Result]:
    for test in ElementTree.parse(path).iter("testcase"):
        name = f"{test.get('classname')}.{test.get('name')} ({path.stem})"
        skip = test.find("skipped")
        if test.find("failure") is not None or test.find("error") is not None:
            yield Result(name, "failed")
        elif skip is not None:
            yield Result(name, "skipped", skip.get("message", ""))
        else:
            yield Result(name, "passed")


def results(path: Path) -> list[Result]:
    read = meson_results if path.suffix == ".json" else pytest_results
    found = list(read(path)) if path.exists() else []
    return found or [Result(str(path), "failed", "the suite ran no test")]


def main() -> int:
    count: Counter[str] = Counter()
    for path in sys.argv[1:]:
        for name, outcome, reason in results(Path(path)):
            if outcome == "skipped" and os.environ.get("CI") == "true":
                outcome, reason = "failed", f"skipped under CI=true: {reason}"
            if outcome != "passed":
                print(f"{outcome}: {name}" + (f": {reason}" if reason else ""))
            count[outcome] += 1
    skipped = f", {count['skipped']} skipped" if count["skipped"] else ""
    print(f"{count['passed']} passed, {count['failed']} failed{skipped}")
    return 1 if count["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())

"""What every command does alike."""
import re
import shlex

import pytest

from harness.commands import ROOT, pleatfs, refusal

COMMANDS = ["init", "mount", "unmount", "stats", "verify", "optimize", "snapshot", "estimate",
            "import", "export", "devices", "bench", "policy", "upgrade", "backup", "backups",
            "restore", "compress", "uncompress", "status"]


def test_the_overview_lists_every_command():
    overview = pleatfs("--help").stdout
    assert sorted(re.findall(r"(?m)^  ([a-z]+)  +[A-Z]", overview)) == sorted(COMMANDS)
    assert pleatfs("help").stdout == pleatfs("-h").stdout == pleatfs(status=2).stderr == overview


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example_and_fits_a_terminal(command):
    text = pleatfs(command, "--help").stdout
    assert text.startswith(f"usage: pleatfs {command}")
    assert text == pleatfs("help", command).stdout == pleatfs(command.upper(), "x", "-h").stdout
    examples = text.partition("Example")[2].splitlines()
    assert any(command in shlex.split(line, comments=True) for line in examples)
    assert max(map(len, text.splitlines()[1:])) <= 80


@pytest.mark.parametrize("command", COMMANDS)
def test_bad_usage(command):
    status = 16 if command == "verify" else 2
    line = refusal(command, "--bogus", status=status)
    assert "--bogus" in line and f"pleatfs {command} --help" in line
    assert "--help" in refusal(command, "one", "two", "three", status=status)


def test_long_options_take_any_letter_case(store):
    clean = pleatfs("stats", "--json", "--depth", "1", store.path).stdout
    assert pleatfs("stats", "--JSON", "--Depth", "1", store.path).stdout == clean
    assert pleatfs("stats", store.path, "--DEPTH=1", "--Json").stdout == clean
    assert pleatfs("stats", "--HELP").stdout == pleatfs("stats", "--help").stdout
    assert pleatfs("--Version").stdout == pleatfs("--version").stdout
    assert "not 'One'" in refusal("stats", "--DEPTH=One", store.path, status=2)
    assert "not '--JSON'" in refusal("stats", "--DEPTH", "--JSON", store.path, status=2)
    assert "unknown option '--bogus'" in refusal("stats", "--BOGUS", store.path, status=2)


def test_the_version_is_the_projects():
    version = re.search(r" version: '(.*)'", (ROOT / "meson.build").read_text())[1]
    assert pleatfs("--version").stdout == f"pleatfs {version}\n"


@pytest.mark.parametrize("typed, meant", [
    ("moutn", "mount"), ("Stat", "stats"), ("unmont", "unmount"), ("optimise", "optimize"),
    ("snap", "snapshot"), ("fsck", "verify"), ("exprot", "export")])
def test_a_mistyped_command_gets_a_suggestion(typed, meant):
    assert f"did you mean '{meant}'?" in refusal(typed, status=2)


@pytest.mark.parametrize("typed", ["", "frobnicate", "x" * 5000, "\x1b[2J\n", "--json"],
                         ids=["empty", "far", "long", "escapes", "option"])
def test_a_word_like_no_command_gets_none(typed):
    line = refusal(typed, status=2)
    assert "did you mean" not in line and line.isprintable()


def test_output_that_cannot_be_written_is_a_failure(store):
    with open("/dev/full", "w") as full:
        for args, status in [(["--help"], 1), (["--version"], 1), (["stats", store.path], 1),
                             (["verify", "--json", store.path], 8)]:
            assert "No space left" in pleatfs(*args, stdout=full, status=status).stderr


def test_the_shortest_abbreviation_of_accel_is_kept(store, work):
    (work / "files").mkdir()
    for args in (["import", work / "files", store.path], ["export", store.path, work / "out"],
                 ["verify", store.path]):
        pleatfs(*args, "--a", "cpu")

"""Writes the man page or a completion script from the binary's own --help.

usage: from_help.py man|bash|zsh BINARY TEMPLATE

In a help text an entry is a line of two spaces, a term, two or more spaces and its meaning.
A term that starts with a dash is an option, and any other is a word for `-o`.
"""
import re
import shlex
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

ENTRY = re.compile(r"^  (\S.*?)(?:  +|\n {3,})(\S.*(?:\n {3,}\S.*)*)", re.MULTILINE)


class Command(NamedTuple):
    name: str
    usage: str
    summary: str
    body: str
    entries: list[tuple[str, str]]

    def options(self) -> list[tuple[str, str, str]]:
        """Each spelling of each option, the name of its value if it takes one, and its meaning."""
        found = []
        for term, meaning in self.entries:
            if term.startswith("-"):
                value = re.search(r"[ =]([A-Z]\S*)$", term)
                for flag in re.findall(r"(?:^|, )(--?[\w-]+)", term):
                    found.append((flag, value[1] if value else "", meaning))
        return found

    def list_words(self) -> list[str]:
        terms = [term for term, _ in self.entries if not term.startswith("-")]
        return [re.sub("=.*", "=", word) for term in terms for word in term.split(", ")]

    def pattern(self, suffix: str = "") -> str:
        names = [self.name, "umount"] if self.name == "unmount" else [self.name]
        return " | ".join(name + suffix for name in names)


def output(*argv: str) -> str:
    return subprocess.run(argv, check=True, stdout=subprocess.PIPE, encoding="utf-8").stdout


def entries(text: str) -> list[tuple[str, str]]:
    return [(term, " ".join(meaning.split())) for term, meaning in ENTRY.findall(text)]


def read_commands(binary: str) -> list[Command]:
    listing = output(binary, "--help").partition("Commands:\n")[2].partition("\nOptions:")[0]
    commands = []
    for name, _ in entries(listing):
        usage, summary, body = output(binary, name, "--help").split("\n\n", 2)
        commands.append(Command(name, usage.removeprefix("usage: "), summary, body,
                                entries(body.partition("Example")[0])))
    return commands


def roff(text: str) -> str:
    for plain, escaped in ("\\", r"\e"), ("-", r"\-"), ("'", r"\(aq"), ("~", r"\(ti"):
        text = text.replace(plain, escaped)
    return re.sub(r"(?m)^\.", r"\\&.", text)


def man_paragraph(text: str) -> str:
    heading, _, rest = text.partition("\n")
    if heading.startswith("Example"):
        lines = re.sub(r"(?m)^  ", "", rest)
        return f".PP\n{heading}\n.RS\n.EX\n{roff(lines)}\n.EE\n.RE"
    parts = ENTRY.split(text)
    lines = ""
    for prose, term, meaning in zip(parts[::3], parts[1::3] + [""], parts[2::3] + [""]):
        if prose.strip():
            lines += f".PP\n{roff(' '.join(prose.split()))}\n"
        if term:
            lines += f".TP\n\\fB{roff(term)}\\fR\n{roff(' '.join(meaning.split()))}\n"
    return lines.rstrip()


def man(command: Command) -> str:
    paragraphs = re.split(r"\n\n|\n(?=Example)", command.body.strip("\n"))
    return "\n".join([f".SS {roff(command.usage)}", roff(command.summary),
                      *map(man_paragraph, paragraphs)])


def bash(command: Command) -> str:
    flags = " ".join(flag for flag, _, _ in command.options())
    words = " ".join(command.list_words()) if "-o" in flags.split() else ""
    return (f"\t{command.pattern(':*')}) options={shlex.quote(flags)} "
            f"lists={shlex.quote(words)} ;;")


def zsh(command: Command) -> str:
    actions = {"-o": f"_sequence compadd - {' '.join(command.list_words())}",
               "--accel": "(auto cpu cuda webgpu)"}
    specs = []
    for flag, value, meaning in command.options():
        spec = flag + "[" + re.sub(r"([][:\\])", r"\\\1", meaning) + "]"
        if value:
            spec += f":{value.replace(':', '')}:{actions.get(flag, ' ')}"
        specs.append(spec)
    words = shlex.join([*specs, "--help[show the help]", "*:path:_files"])
    return f"{command.pattern()}) _arguments {words} ;;"


def main() -> None:
    kind, binary, template = sys.argv[1:]
    binary = str(Path(binary).resolve())
    commands = read_commands(binary)
    if kind == "zsh":
        names = "\n".join("\t" + shlex.quote(f"{c.name}:{c.summary}") for c in commands)
    else:
        names = " ".join(command.name for command in commands)
    render = {"man": man, "bash": bash, "zsh": zsh}[kind]
    sys.stdout.write(Path(template).read_text()
                     .replace("@VERSION@", output(binary, "--version").strip())
                     .replace("@NAMES@", names)
                     .replace("@COMMANDS@", "\n".join(map(render, commands))))


if __name__ == "__main__":
    main()

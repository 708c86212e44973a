"""Every command, flag, variable, default and possible value in the old `--help` is still there."""

import re
from collections.abc import Iterator
from pathlib import Path

from processes import output_of
from releases import Releases
from tally import Tally

# An entry starts with its flag or positional argument, and runs to the next one or to a heading.
ENTRY = re.compile(r"^ {2,6}(?=-|<|\[[A-Z])(.*?)(?=^ {2,6}(?:-|<|\[[A-Z])|^\S|\Z)", re.MULTILINE | re.DOTALL)
FLAG = re.compile(r"(?:(-\w), )?(--[\w-]+)( <)?")


def facts(binary: Path, *command: str) -> Iterator[str]:
    text, prefix = output_of(binary, *command, "--help"), " ".join(("ropeline", *command))
    if text:
        yield f"{prefix} is a command"
    for entry in ENTRY.findall(text):
        yield from (f"{prefix} {fact}" for fact in entry_facts(entry))
    listed = re.search(r"^Commands:\n((?: .*\n)+)", text, re.MULTILINE)
    for name in re.findall(r"^  (\S+)", listed[1] if listed else "", re.MULTILINE):
        if name != "help":
            yield from facts(binary, *command, name)


def entry_facts(entry: str) -> Iterator[str]:
    flag = FLAG.match(entry)
    name = flag[2] if flag else entry.split()[0]
    yield f"{name} {'takes a value' if flag and flag[3] else 'exists'}"
    if flag and flag[1]:
        yield f"{name} is also {flag[1]}"
    for variable in re.findall(r"\[env: (\w+)", entry):
        yield f"{name} reads {variable}"
    for default in re.findall(r"\[default: ([^]]*)]", entry):
        yield f"{name} defaults to {default}"
    lists = re.findall(r"\[possible values: ([^]]*)]", entry)
    in_one_line = [value for values in lists for value in values.split(", ")]
    for value in in_one_line + re.findall(r"^ +- ([\w-]+)", entry, re.MULTILINE):
        yield f"{name} may be {value}"


def check(releases: Releases, tally: Tally) -> None:
    old, new = set(facts(releases.old)), set(facts(releases.new))
    tally.expect_kept("commands, flags, variables, defaults and values", old, new)

"""Runs the commands of the four task guides, validates their policies and the README's, and checks the docs' links.

In a guide's `console` block, a command follows `$ ` and continues on lines that start with `> `. The other lines are its
output, which must match line by line, apart from the white space around each line. Two wildcards stand for what varies:
`...` is any text within a line, and a number after `~`, such as `~2.0`, is any number.

A command that ends in ` &` starts a server. The lines under it are those that it logs when it is ready, and the next
command waits for them. Each guide runs in one shell, on a copy of `examples`, with free ports in place of its own.
"""

from __future__ import annotations

import argparse
import os
import random
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

ROOT = Path(__file__).resolve().parent.parent

# Each guide, and the folder of its example.
GUIDES = {
    "docs/guides/saas-plans.md": "examples/saas",
    "docs/guides/login-defence.md": "examples/login",
    "docs/guides/llm-budgets.md": "examples/llm",
    "docs/guides/vendor-limit.md": "examples/vendor",
}
GUIDE_PORTS = ["8080", "8081", "8082", "9000", "9001", "9002", "9003"]
# The range of the Rust tests, which is below the ports that the system hands out by itself.
FREE_PORTS = range(11_000, 21_000)
# Only a command that hangs takes this long.
TIMEOUT_SECONDS = 60

FENCED_BLOCK = re.compile(r"^ *```(\w*)[^\n]*\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)


class GuideError(Exception):
    """A guide does not do what it shows."""


@dataclass
class Command:
    line: int
    text: str
    expected: list[str] = field(default_factory=list)


def line_at(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1


def blocks(page: str, language: str) -> Iterator[tuple[int, str]]:
    """Yields the first line's number and the text of each fenced block in this language."""
    text = (ROOT / page).read_text(encoding="utf-8")
    for block in FENCED_BLOCK.finditer(text):
        if block[1] == language:
            yield line_at(text, block.start(2)), block[2]


def read_commands(guide: str) -> list[Command]:
    commands: list[Command] = []
    for start, block in blocks(guide, "console"):
        if not block.startswith("$ "):
            raise GuideError(f"{guide}:{start}: a console block must start with `$ ` and a command")
        for number, line in enumerate(block.splitlines(), start):
            if line.startswith("$ "):
                commands.append(Command(number, line[2:]))
            elif line.startswith("> ") and not commands[-1].expected:
                commands[-1].text += "\n" + line[2:]
            else:
                commands[-1].expected.append(line)
    if not commands:
        raise GuideError(f"{guide}: the guide has no commands in `console` blocks")
    return commands


def line_matches(expected: str, actual: str) -> bool:
    pattern = ""
    for part in re.split(r"(\.\.\.|~\d+(?:\.\d+)?)", expected.strip()):
        if part == "...":
            pattern += ".*"
        elif re.fullmatch(r"~[\d.]+", part):
            pattern += r"\d+(\.\d+)?"
        else:
            pattern += re.escape(part)
    return re.fullmatch(pattern, actual.strip()) is not None


def replace_ports(text: str, ports: dict[str, str]) -> str:
    return re.sub(r"(?<![\w.])\d{4,5}(?!\w)", lambda number: ports.get(number[0], number[0]), text)


@contextmanager
def free_port() -> Iterator[str]:
    """Reserves a loopback TCP port. As in the Rust tests, the UDP port of the same number is the lock."""
    for number in random.sample(FREE_PORTS, len(FREE_PORTS)):
        with socket.socket(type=socket.SOCK_DGRAM) as lock:
            try:
                lock.bind(("127.0.0.1", number))
                with socket.socket() as probe:
                    probe.bind(("127.0.0.1", number))
            except OSError:
                continue
            yield str(number)
            return
    raise GuideError("no loopback port is free")


def clean_environment() -> dict[str, str]:
    """Leaves out the variables that would configure the server, or send curl through a proxy."""
    return {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("ROPELINE_") and not name.lower().endswith("_proxy")
    }


def wait_until(condition: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.01)
    return True


def is_running(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


class Shell:
    """One bash, which leads a process group that holds only the processes of one guide."""

    def __init__(self, folder: Path, ports: dict[str, str]) -> None:
        self.folder, self.ports = folder, ports
        environment = {
            **clean_environment(),
            "PATH": f"{folder / 'bin'}{os.pathsep}{os.environ['PATH']}",
            "TMPDIR": str(folder),
            "ROPELINE_LISTEN": f"127.0.0.1:{ports['8080']}",
            "ROPELINE_API": f"127.0.0.1:{ports['8081']}",
            "ROPELINE_ADMIN": f"127.0.0.1:{ports['8082']}",
        }
        self.bash = subprocess.Popen(
            ["bash"], stdin=subprocess.PIPE, bufsize=0, cwd=folder, env=environment, start_new_session=True
        )

    def close(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.bash.pid, signal.SIGKILL)
        self.bash.communicate()

    def run(self, command: Command) -> None:
        """Runs a command, and raises an error unless it prints what the guide shows."""
        output, done = self.folder / f"{command.line}.out", self.folder / f"{command.line}.done"
        output.touch()
        # `eval` keeps a syntax error from ending the shell. The file `done` gets the id of the newest background job.
        text = shlex.quote(replace_ports(command.text, self.ports))
        assert self.bash.stdin
        self.bash.stdin.write(f'eval {text} </dev/null >{output.name} 2>&1; echo "$!" >{done.name}\n'.encode())

        def has_ended() -> bool:
            return done.exists() and done.read_text().endswith("\n")

        def printed() -> list[str]:
            return output.read_text(encoding="utf-8", errors="replace").splitlines()

        expected = [replace_ports(line, self.ports) for line in command.expected]

        def is_ready() -> bool:
            return all(any(line_matches(wanted, line) for line in printed()) for wanted in expected)

        wait_until(lambda: has_ended() or self.bash.poll() is not None)
        if not has_ended():
            problem = "the command hung, or it ended the shell"
        elif not command.text.endswith(" &"):
            lines = printed()
            if len(lines) == len(expected) and all(map(line_matches, expected, lines)):
                return
            problem = "the output differs"
        elif not expected:
            problem = "the guide must show the line that this server logs when it is ready"
        else:
            server = int(done.read_text())
            wait_until(lambda: is_ready() or not is_running(server))
            if is_ready():
                return
            problem = "the server did not become ready"
        report = [problem, f"$ {command.text}", "--- the guide shows", *expected, "--- the command printed", *printed()]
        raise GuideError("\n    ".join(report))


def copy_example(example: str, folder: Path, ports: dict[str, str]) -> None:
    (folder / example).mkdir(parents=True)
    for file in filter(Path.is_file, (ROOT / example).iterdir()):
        text = replace_ports(file.read_text(encoding="utf-8"), ports)
        # A busy machine must not be taken for a billing service that is down.
        text = text.replace("ttl: 30s", "ttl: 30s, timeout: 20s")
        (folder / example / file.name).write_text(text, encoding="utf-8")


def run_guide(guide: str, binary: Path) -> list[str]:
    """Returns the guide's first failure, if any, since each command builds on those before it."""
    try:
        commands = read_commands(guide)
    except GuideError as error:
        return [str(error)]
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="ropeline-guide-")))
        ports = {port: stack.enter_context(free_port()) for port in GUIDE_PORTS}
        copy_example(GUIDES[guide], folder, ports)
        (folder / "bin").mkdir()
        (folder / "bin/ropeline").symlink_to(binary)
        shell = Shell(folder, ports)
        stack.callback(shell.close)
        for command in commands:
            try:
                shell.run(command)
            except GuideError as error:
                return [f"{guide}:{command.line}: {error}"]
    return []


def validate_policies(binary: Path) -> list[str]:
    """Validates each `yaml` block that has `rules` at its top level. A warning is a failure too."""
    failures = []
    for page in ["README.md", *GUIDES]:
        for line, policy in blocks(page, "yaml"):
            if not re.search(r"^rules:", policy, re.MULTILINE):
                continue
            with tempfile.TemporaryDirectory(prefix="ropeline-policy-") as folder:
                if page in GUIDES:
                    shutil.copytree(ROOT / GUIDES[page], folder, dirs_exist_ok=True)
                Path(folder, "policy.yaml").write_text(policy, encoding="utf-8")
                words = [str(binary), "validate", "--strict", "policy.yaml"]
                ran = subprocess.run(
                    words, cwd=folder, env=clean_environment(), capture_output=True, text=True, check=False
                )
            if ran.returncode != 0:
                failures.append(f"{page}:{line}: `ropeline validate --strict` fails\n{ran.stdout}{ran.stderr}")
    return failures


def prose(page: Path) -> str:
    """Returns a page with its fenced blocks blanked, so that the other lines keep their numbers."""
    return FENCED_BLOCK.sub(lambda block: "\n" * block[0].count("\n"), page.read_text(encoding="utf-8"))


def anchors(page: Path) -> set[str]:
    """Returns the anchors that GitHub gives to a page's headings."""
    found: set[str] = set()
    for heading in re.findall(r"^#{1,6} +(.*)", prose(page), re.MULTILINE):
        words = re.sub(r"\[([^]]*)\]\([^)]*\)", r"\1", heading).strip().lower()
        anchor = first = re.sub(r"[^\w\- ]", "", words).replace(" ", "-")
        repeats = 0
        while anchor in found:
            repeats += 1
            anchor = f"{first}-{repeats}"
        found.add(anchor)
    return found


def markdown_files() -> list[Path]:
    """Returns the tracked pages. A copy of the sources without Git's records gets the README and the manual."""
    if not (ROOT / ".git").exists():
        return [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]
    names = subprocess.check_output(["git", "ls-files", "-z", "*.md"], cwd=ROOT, text=True).split("\0")
    return [ROOT / name for name in names if (ROOT / name).is_file()]


def check_links() -> list[str]:
    failures = []
    for page in markdown_files():
        text = re.sub(r"`[^`\n]*`", "", prose(page))
        for link in re.finditer(r"\]\(([^)\s]+)[^)]*\)|^\[[^]]+\]: +(\S+)", text, re.MULTILINE):
            target = link[1] or link[2]
            if re.match(r"[a-z][a-z0-9+.-]*:", target):
                continue
            path, _, anchor = unquote(target).partition("#")
            file = page.parent / path if path else page
            place = f"{page.relative_to(ROOT)}:{line_at(text, link.start())}"
            if not file.exists():
                failures.append(f"{place}: the link to {target} leads to no file")
            elif anchor and file.suffix == ".md" and anchor not in anchors(file):
                failures.append(f"{place}: the link to {target} leads to no heading")
    return failures


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="scripts/test-guides", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    built = ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "debug/ropeline"
    parser.add_argument("--binary", type=Path, default=built, help="the binary to test (default: %(default)s)")
    binary = parser.parse_args().binary.resolve()
    if not binary.is_file():
        parser.error(f"{binary} does not exist. Run `cargo build`, or name another binary with --binary.")
    if missing := [program for program in ("bash", "curl", "git", "jq", "openssl") if not shutil.which(program)]:
        parser.error(f"install these programs first: {', '.join(missing)}")

    # Ctrl-C waits for the threads, and each of them ends its guide's servers. SIGTERM must do the same.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with ThreadPoolExecutor() as pool:
        checks = {guide: pool.submit(run_guide, guide, binary) for guide in GUIDES}
        checks["the policies in the README and the guides"] = pool.submit(validate_policies, binary)
        checks["the links in the Markdown files"] = pool.submit(check_links)
        for name, check in checks.items():
            failures = check.result()
            print(f"{'FAIL' if failures else 'ok':<6}{name}", *failures, sep="\n  ", flush=True)
    return int(any(check.result() for check in checks.values()))


if __name__ == "__main__":
    sys.exit(main())

"""Finding and building the two binaries."""

import json
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple


class Releases(NamedTuple):
    old: Path
    new: Path
    old_tree: Path
    scratch: Path


def extract(repository: Path, commit: str) -> Path:
    """The commit's files are kept under `target`, so that a second run has nothing to build."""
    git = ["git", "-C", str(repository)]
    full_name = subprocess.check_output([*git, "rev-parse", "--verify", f"{commit}^{{commit}}"], text=True).strip()
    tree = repository / "target/compat" / full_name
    if not tree.exists():
        tree.parent.mkdir(parents=True, exist_ok=True)
        partial = Path(tempfile.mkdtemp(dir=tree.parent))
        archive = subprocess.check_output([*git, "archive", full_name])
        subprocess.run(["tar", "-x", "-C", partial], input=archive, check=True)
        partial.rename(tree)
    return tree


def build(tree: Path) -> Path:
    """The target directory is named, since with a shared one the second binary would replace the first."""
    command = ["cargo", "build", "--locked", "--package", "ropeline-cli", "--target-dir", str(tree / "target")]
    output = subprocess.check_output([*command, "--message-format", "json-render-diagnostics"], cwd=tree)
    messages = map(json.loads, output.splitlines())
    return next(Path(message["executable"]) for message in messages if message.get("executable"))

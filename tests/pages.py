"""The docs' pages, and the commands and files that they show."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PAGES = {path.name: path for path in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"))}


def blocks(page):
    return re.findall(r"^```\w*\n(.*?)^```", PAGES[page].read_text(), re.M | re.S)


def commands(page):
    lines = "".join(blocks(page)).replace("\\\n", " ").splitlines()
    words = (shlex.split(line, comments=True) for line in lines if line.startswith("cgen "))
    return [each[1 : each.index(">") if ">" in each else None] for each in words]


def write_named_files(folder):
    """Writes each block that starts with a file's name in a comment."""
    for block in (block for page in PAGES for block in blocks(page)):
        if named := re.match(r"# ([\w/-]+\.(?:py|gin))\b", block):
            (folder / named[1]).parent.mkdir(parents=True, exist_ok=True)
            (folder / named[1]).write_text(block)

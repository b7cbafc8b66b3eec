"""man_pages.py VERSION TREE PAGE...: writes these pages, such as mpicc.1, under TREE/share/man.

Their text is the manual's, and the commands' own help. That is read from the source: a cross build cannot run them.
"""

import ast
import re
import sys
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path

import roff

SOURCE = Path(__file__).resolve().parent.parent
STRINGS = r'"(?:[^"\\]|\\.)*"(?:\s*"(?:[^"\\]|\\.)*")*'

# Each page's summary, unless `tutti --help` has it, and its parts of the manual: a file, or FILE#HEADING.
PAGES = {
    "mpicc.1": ("compile and link an MPI program in C", ["compiling.md#mpicc and mpicxx"]),
    "mpicxx.1": ("compile and link an MPI program in C++", ["compiling.md#mpicc and mpicxx"]),
    "mpifort.1": ("compile and link an MPI program in Fortran", ["fortran.md"]),
    "mpiexec.1": ("run an MPI job", ["mpiexec.md"]),
    "tutti.1": ("the tools of the Tutti MPI library",
                ["compatibility.md#Programs built for another MPI", "compatibility.md#What is refused"]),
    "tutti-checkpoint.1": ("", ["checkpoints.md#Saving a job", "checkpoints.md#What can be saved"]),
    "tutti-doctor.1": ("", ["troubleshooting.md#tutti doctor"]),
    "tutti-ps.1": ("", ["troubleshooting.md#tutti ps"]),
    "tutti-restart.1": ("", ["checkpoints.md#Restarting", "checkpoints.md#Automatic checkpoints"]),
    "tutti-server.1": ("", ["dynamic.md#tutti server"]),
    "tutti.conf.5": ("the settings of the Tutti MPI library", ["settings.md"]),
}


def read(path: Path) -> str:
    return path.read_text(encoding="utf-8")


def string_value(literals: str) -> str:
    return str(ast.literal_eval(f"({literals})"))


def subcommands() -> dict[str, str]:
    rows = re.findall(rf'{{"(\w+)",\s*({STRINGS}),\s*\w+}}', read(SOURCE / "src/cli/main.c"))
    return {name: string_value(summary) for name, summary in rows}


def usage(command: str) -> list[str]:
    """The lines of the string that starts the command's help. A wrapper has none, since --help is its compiler's."""
    for path in [*SOURCE.glob("src/cli/**/*.c"), SOURCE / "src/launcher/plan/option_table.c"]:
        if found := re.search(rf'(?="Usage: {command} [^a-z]){STRINGS}', read(path)):
            return string_value(found[0]).removeprefix("Usage: ").splitlines()
    return []


def excerpt(part: str) -> list[str]:
    """The blocks of a part of the manual, from its heading on."""
    file, _, title = part.partition("#")
    blocks = roff.blocks(read(SOURCE / "docs" / file))
    if not title:
        return blocks
    if f"## {title}" not in blocks:
        sys.exit(f"docs/{file} has no heading '## {title}'; {__file__} needs its new name")
    start = blocks.index(f"## {title}")
    return [blocks[start], *takewhile(lambda block: roff.depth(block) not in (1, 2), blocks[start + 1:])]


def description(page: str) -> Iterator[str]:
    parts = [excerpt(part) for part in PAGES[page][1]]
    if page == "tutti.1":
        yield ".SH COMMANDS"
        for name, summary in subcommands().items():
            yield from (".TP", roff.inline(f"`{name}`"), roff.inline(summary))
    else:
        parts[0][0] = "## Description"
    for blocks in parts:
        for block in blocks:
            yield from roff.convert(block, section_depth=2)


def compose(page: str, names: list[str], version: str, others: list[str]) -> Iterator[str]:
    name, section = page.rsplit(".", 1)
    summary = PAGES[page][0] or subcommands()[name.removeprefix("tutti-")]
    yield from (f'.TH {name.upper()} {section} "" "Tutti {version}" Tutti', ".nr HY 0", ".nh", ".ad l")
    yield from (".SH NAME", roff.escape(f"{', '.join(names)} - {summary}"))
    if lines := usage(name.replace("-", " ")):
        yield from (".SH SYNOPSIS", *roff.verbatim(lines))
    yield from description(page)
    yield ".SH SEE ALSO"
    yield ", ".join(roff.inline("`{}`({})".format(*other.rsplit(".", 1))) for other in others)
    yield from (".PP", roff.inline("The manual, with the files named above, is in `share/doc/tutti` of Tutti's tree."))


def main(version: str, tree: Path, pages: list[str]) -> None:
    for page in pages:
        name, section = page.rsplit(".", 1)
        aliases = sorted(link.name for link in (tree / "bin").iterdir()
                         if link.is_symlink() and link.readlink().name == name)
        folder = tree / f"share/man/man{section}"
        folder.mkdir(parents=True, exist_ok=True)
        lines = compose(page, [name, *aliases], version, [other for other in pages if other != page])
        (folder / page).write_text("\n".join(lines) + "\n")
        for alias in aliases:
            link = folder / f"{alias}.{section}"
            link.unlink(missing_ok=True)
            link.symlink_to(page)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), sys.argv[3:])

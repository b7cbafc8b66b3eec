#!/usr/bin/env python3
"""layers.py FOLDER: checks that each folder of the source includes only itself and folders below it, that no files
include each other in a cycle, that no struct, union or enum tag is defined in two files, and that only transport/ uses
the names of transport/shm/."""

import re
import sys
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Iterator

# From the top down.
LAYERS = """
    cli cli/doctor cli/doctor/probe cli/ps
    launcher/root launcher/trace launcher/monitor launcher/tree
    launcher/agent launcher/image launcher/pmi launcher/wire launcher/plan
    launcher/program launcher/redirect launcher/redirect/load_check
    bindings/fortran bindings tools runtime check trace dynamic file window comm observe collective
    message message/p2p message/inspect message/core
    transport transport/connect transport/fabric transport/tcp transport/shm transport/core
    datatype gpu object
    checkpoint bootstrap/mpiexec bootstrap/peer bootstrap/pmi bootstrap/survival bootstrap names job net
    abi base/static base
""".split()
DEPTH = {folder: depth for depth, folder in enumerate(LAYERS)}
LIBRARY_ONLY = range(DEPTH["bindings/fortran"], DEPTH["object"] + 1)
INCLUDE = re.compile(r'^\s*#\s*include\s*["<]([^">]+)/([^/">]+)[">]', re.MULTILINE)
TAG = re.compile(r"\b(?:struct|union|enum) (\w+) \{")
# shared_memory.h has to include these, so the compiler would allow them. The exceptions belong to other folders.
SHM_NAME = re.compile(r"\bshm_(?!area|collective|bytes_sent)\w+|\bSHM_\w+|(?<=[.>])shm\b")


def may_include(folder: str, other: str) -> bool:
    if other not in DEPTH or (folder.startswith("launcher") and DEPTH[other] in LIBRARY_ONLY):
        return False
    if other == "transport/shm":  # layers above see it only through transport/shared_memory.h
        return folder.startswith("transport") and DEPTH[other] >= DEPTH[folder]
    return DEPTH[other] >= DEPTH[folder]


def violations(source: Path) -> Iterator[str]:
    includes: dict[str, list[str]] = {}
    tags: dict[str, str] = {}
    for path in sorted(source.rglob("*.[ch]")):
        name, folder, text = str(path.relative_to(source)), str(path.parent.relative_to(source)), path.read_text()
        if folder not in DEPTH:
            yield f"{path}: {folder} has no place among the layers"
            continue
        own = [match for match in INCLUDE.finditer(text) if match[1] in DEPTH or ".." in match[1]]
        includes[name] = [f"{match[1]}/{match[2]}" for match in own]
        for match in own:
            if not may_include(folder, match[1]):
                line = text.count("\n", 0, match.end()) + 1
                yield f"{path}:{line}: {folder}/ may not include {match[1]}/"
        for word in [] if folder.startswith("transport") else sorted(set(SHM_NAME.findall(text))):
            yield f"{path}: {word} is private to transport/; use transport/shared_memory.h"
        for tag in TAG.findall(text):
            if tags.setdefault(tag, name) != name:
                yield f"{path}: the tag {tag} is also defined in {tags[tag]}"
    try:
        TopologicalSorter(includes).prepare()
    except CycleError as error:
        yield "these files include each other: " + " <- ".join(error.args[1])


if __name__ == "__main__":
    sys.exit("\n".join(violations(Path(sys.argv[1]))) or None)

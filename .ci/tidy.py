#!/usr/bin/env python3
"""tidy.py BUILD: runs clang-tidy on each hand-written file once, however many ABIs it is compiled for."""

import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path


def is_clean(database: str, file: str) -> bool:
    result = subprocess.run(["clang-tidy", "--quiet", "-p", database, file], capture_output=True, text=True)
    if result.returncode:
        print(result.stdout or result.stderr, end="", flush=True)
    return result.returncode == 0


def main(build: Path) -> bool:
    entries = json.loads((build / "compile_commands.json").read_text().replace(" -mtls-dialect=gnu2", ""))  # GCC's
    first = {entry["file"]: entry for entry in reversed(entries)
             if entry["file"].endswith(".c") and not Path(entry["file"]).is_relative_to(build)}
    with tempfile.TemporaryDirectory() as database, ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        Path(database, "compile_commands.json").write_text(json.dumps(list(first.values())))
        return all(list(pool.map(partial(is_clean, database), first)))


if __name__ == "__main__":
    sys.exit(not main(Path(sys.argv[1]).resolve()))

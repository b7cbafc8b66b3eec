"""buffer_functions.py ABI: lists the functions of the API table that take a buffer.

Every untyped pointer counts as one unless it is named here, so that a new function cannot be overlooked.
"""

import sys
from pathlib import Path

API = Path(__file__).resolve().parents[3] / "api"
sys.dont_write_bytecode = True
sys.path.insert(0, str(API / "generator"))
from tables import read_chapter  # noqa: E402

# Values that MPI only keeps or turns into a number, places for addresses that it makes, and Fortran's booleans.
NO_BUFFERS = {"attribute_val", "extra_state", "state", "location", "baseptr", "logical_true", "logical_false"}

for path in sorted((API / "chapters").glob("*.api")):
    for function in read_chapter(path, sys.argv[1]).functions:
        if "tool" in function.flags or "hook" in function.flags or function.name == "Free_mem":
            continue
        untyped = {each.name for each in function.parameters if each.kind.c_type.startswith("void")}
        if untyped - NO_BUFFERS:
            print(function.prefix + function.name)

"""generate.py ABI FOLDER FULL: writes that ABI's headers, and a C file of entry points for each chapter.

FULL is 0 for the minimal build, which takes no GPU memory and describes no calls, and otherwise 1.
"""

import sys
from dataclasses import replace
from pathlib import Path

from descriptors import identifiers
from entry_points import entry_point
from prototypes import prototype
from tables import Chapter, read_chapter, read_constants

API = Path(__file__).resolve().parent.parent


def constant(name: str, c_type: str, value: str) -> str:
    symbol, is_placeholder, _ = value.partition("=")
    if is_placeholder:
        return f"extern struct MPI_ABI_{c_type[4:]} {symbol};\n#define {name} (&{symbol})"
    if c_type != "int":
        return f"#define {name} (({c_type}){value})"
    # Build systems read the version with patterns that expect a bare number.
    return f"#define {name} {value}" if value.isdigit() else f"#define {name} ({value})"


def header(abi: str, chapters: list[Chapter]) -> str:
    functions = [function for chapter in chapters for function in chapter.functions if "hook" not in function.flags]
    before, after = (API / "abi" / "partitioned.h").read_text().split("/* PROTOTYPES */\n")
    return "\n".join([
        "/* The C interface of MPI, as Tutti provides it. Generated from its API tables. */",
        "#ifndef TUTTI_MPI_H\n#define TUTTI_MPI_H\n\n#include <stdint.h>\n",
        '#ifdef __cplusplus\nextern "C" {\n#endif\n',
        (API / "abi" / f"{abi}.h").read_text(),
        (API / "abi" / "callbacks.h").read_text(),
        *(constant(*row) for row in read_constants(API / "constants.txt", abi)),
        "",
        before,
        *(prototype(function, twin + function.prefix) + ";" for twin in ("", "P") for function in functions),
        *["", (API / "abi" / "darray.h").read_text()] * (abi == "standard"),
        after,
        "\n#ifdef __cplusplus\n}\n#endif\n\n#endif\n",
        *([] if abi == "standard" else [(API / "abi" / f"{abi}_petsc.h").read_text()]),
    ])


def placeholders(abi: str) -> str:
    """One line for each exported object that stands for a predefined handle; src/abi/ defines the macro."""
    rows = {value: c_type for _, c_type, value in read_constants(API / "constants.txt", abi) if "=" in value}
    return "".join(f"PLACEHOLDER({c_type[4:]}, {value.replace('=', ', ')})\n" for value, c_type in rows.items())


def source(chapter: Chapter, flags: dict[str, str]) -> str:
    includes = "".join(f'#include "{name}"\n' for name in ["bindings/checks.h", *chapter.includes])
    return "\n".join([includes, *(entry_point(replace(each, flags=each.flags | flags)) for each in chapter.functions)])


def write_if_changed(path: Path, text: str) -> None:
    if not path.exists() or path.read_text() != text:
        path.write_text(text)


def read_chapters(abi: str) -> dict[str, Chapter]:
    return {path.stem: read_chapter(path, abi) for path in sorted(API.glob("chapters/*.api"))}


def main(abi: str, folder: str, full: str) -> None:
    output = Path(folder)
    output.mkdir(parents=True, exist_ok=True)
    chapters = read_chapters(abi)
    hooks = (f"EXPORTED {prototype(function, 'tutti_')};\n" for function in chapters["hooks"].functions)
    write_if_changed(output / "hooks.h", "".join(hooks))
    write_if_changed(output / "mpi.h", header(abi, list(chapters.values())))
    write_if_changed(output / "mpi-ext.h", (API / "mpi-ext.h").read_text().replace("TAKES_CUDA_MEMORY", full))
    write_if_changed(output / "placeholders.h", placeholders(abi))
    functions = [function for chapter in chapters.values() for function in chapter.functions]
    write_if_changed(output / "functions.h", identifiers(functions))
    for name, chapter in chapters.items():
        write_if_changed(output / f"{name}.c", source(chapter, {} if full == "1" else {"minimal": ""}))


if __name__ == "__main__":
    main(*sys.argv[1:])

"""weaken_imports.py LIBRARY: makes the versioned symbols that a shared library imports weak.

A linker demands that it finds each strong import of a library, and a compiler with a sysroot of its own, as conda's
are, looks in an older glibc than the program will run on. Nothing is lost: the loader still demands each version."""

import struct
import sys
from pathlib import Path

SHT_DYNSYM, SHT_GNU_VERSYM, STB_WEAK, FIRST_VERSION = 11, 0x6FFFFFFF, 2, 2


def main(path: Path) -> None:
    image = bytearray(path.read_bytes())
    is_wide, order = image[4] == 2, "<" if image[5] == 1 else ">"
    word = "Q" if is_wide else "I"
    table, entry_size, count = struct.unpack_from(order + ("40xQ10xHH" if is_wide else "32xI10xHH"), image)
    headers = (struct.unpack_from(f"{order}4xI4{word}", image, table + i * entry_size) for i in range(count))
    sections = {kind: (offset, size) for kind, _, _, offset, size in headers}
    (symbols, size), (versions, _) = sections[SHT_DYNSYM], sections[SHT_GNU_VERSYM]
    symbol_size, info_offset = (24, 4) if is_wide else (16, 12)
    for i in range(size // symbol_size):
        info = symbols + i * symbol_size + info_offset
        (section,), (version,) = (struct.unpack_from(f"{order}H", image, at) for at in (info + 2, versions + 2 * i))
        if section == 0 and version >= FIRST_VERSION:
            image[info] = STB_WEAK << 4 | image[info] & 0xF
    path.write_bytes(image)


if __name__ == "__main__":
    main(Path(sys.argv[1]))

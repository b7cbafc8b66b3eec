"""generate_fortran.py ABI ADDRESS_BYTES FOLDER: writes that ABI's Fortran bindings."""

import sys
from pathlib import Path

import fortran_modules as modules
import fortran_openmpi
from fortran_functions import fortran_functions
from fortran_wrappers import wrappers
from generate import API, read_chapters, write_if_changed
from tables import read_constants


def main(abi: str, address_bytes: str, folder: str) -> None:
    functions = fortran_functions(read_chapters(abi), API / "fortran" / "overrides.api", abi)
    rows = list(read_constants(API / "constants.txt", abi))
    constants = modules.fortran_constants(rows, int(address_bytes))
    position_current = next(value for name, _, value in rows if name == "MPI_DISPLACEMENT_CURRENT")
    old = modules.old_constants(constants, position_current)
    basics = modules.types_module(constants) + modules.constants_module(constants, position_current)
    features = modules.extension_features(constants)
    for_prebuilt = {"mpich": modules.modules_for_mpich_programs(),
                    "openmpi": fortran_openmpi.in_fortran(constants)}
    files = {"wrappers.c": wrappers(functions, abi) + fortran_openmpi.in_c(constants) * (abi == "openmpi"),
             "basics.f90": basics,
             "f08_parts.f90": (API / "fortran" / "f08_parts.f90").read_text(),
             "mpi.f90": modules.mpi_module(old, functions, abi) + modules.module("mpi_ext", ["mpi"], features),
             "mpi_f08.f90": modules.f08_module(functions, abi) + modules.module("mpi_f08_ext", ["mpi_f08"], features),
             "prebuilt.f90": for_prebuilt.get(abi, ""),
             "mpif.h": modules.include_file(old, functions, abi),
             "mpif-ext.h": modules.fixed_form(features)}
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        write_if_changed(Path(folder, name), text)


if __name__ == "__main__":
    main(*sys.argv[1:])

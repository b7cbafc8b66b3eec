"""Writes what programs import from Open MPI's Fortran modules, apart from MPI's functions and special addresses."""

from fortran_modules import HANDLES, Constant

# Handles that Tutti's tables lack. The first two are no datatypes here.
OTHER_HANDLES = {"MPI_2COMPLEX": 26, "MPI_2DOUBLE_COMPLEX": 27, "MPI_CXX_COMPLEX": 55}
# The types and their operators are in the first up to Open MPI 4, and then in the second.
MODULES = ("mpi_f08_types", "mpi_types")


def exported(function: str, symbols: list[str]) -> list[str]:
    return [f"FORTRAN_ALIAS({function}, {symbol});" for symbol in symbols]


def handles(constants: list[Constant]) -> list[str]:
    """A parameter of a derived type has a symbol. Before Open MPI 4.1, handles were variables with C's binding."""
    values = {name: value for name, handle, value in constants if handle} | OTHER_HANDLES
    return [f"EXPORTED const int {symbol} = {value};" for name, value in values.items()
            for symbol in (f"__mpi_f08_types_MOD_{name.lower()}", f"ompi_f08_{name.lower().removesuffix('_t')}")]


def operators() -> list[str]:
    lines = []
    for word, operator in (("eq", "=="), ("ne", "!=")):
        lines += [f"static int op_{word}(const int *left, const int *right) {{ return *left {operator} *right; }}"]
        lines += exported(f"op_{word}", [f"__{module}_MOD_ompi_{kind.lower()}_op_{word}"
                                         for module in MODULES for kind in HANDLES])
    return lines


def size_queries() -> list[str]:
    """MPI_Sizeof is an external procedure for each type and rank."""
    sizes = {"character": 1, "logical": 4} | {f"int{8 * kind}": kind for kind in (1, 2, 4, 8)}
    sizes |= {f"{sort}{8 * kind}": parts * kind for sort, parts in (("real", 1), ("complex", 2)) for kind in (4, 8, 16)}
    shapes = ["scalar", *(f"r{rank}" for rank in range(1, 16))]
    lines = []
    for name, size in sizes.items():
        lines += [f"static void size_of_{name}(void *x, int *size, int *ierror)",
                  f"{{ *size = {size}; if (ierror) *ierror = MPI_SUCCESS; }}"]
        lines += exported(f"size_of_{name}", [f"{prefix}_sizeof_{name}_{shape}_"
                                              for prefix in ("mpi", "pmpi") for shape in shapes])
    return lines


def in_c(constants: list[Constant]) -> str:
    return "".join(line + "\n" for line in [*handles(constants), *operators(), *size_queries()])


def in_fortran(constants: list[Constant]) -> str:
    """For the tables that gfortran makes of each type, which a program needs to hold one in a class(*)."""
    sizes = {f"MPI_{kind}": 1 for kind in HANDLES}
    sizes["MPI_Status"] = next(value for name, _, value in constants if name == "MPI_STATUS_SIZE")
    types = "".join(f"type {name}\ninteger :: values({size})\nend type\n" for name, size in sizes.items())
    return f"module {MODULES[1]}\n{types}end module\n"

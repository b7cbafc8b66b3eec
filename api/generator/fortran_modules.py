"""Writes mpif.h and the Fortran modules. Modules and procedures have the names that MPICH's ABI gives them."""

import re
import textwrap

from fortran_functions import (handle_of, is_bound_to_c, is_choice, is_in_old_forms, keyword, number_type,
                               outlasts_call, own_label, specific_name)
from tables import Function, Parameter

HANDLES = ("Comm", "Datatype", "Errhandler", "File", "Group", "Info", "Message", "Op", "Request", "Session", "Win")
NUMBER_TYPES = {"int": "integer", "MPI_Aint": "integer(MPI_ADDRESS_KIND)", "MPI_Offset": "integer(MPI_OFFSET_KIND)",
                "MPI_Count": "integer(MPI_COUNT_KIND)", "double": "real(8)"}
RAW = {"strings": "character(len=*) :: {}(*)", "table": "character(len=*) :: {}(count, *)",
       "int *": "integer :: {}(*)", "int [][3]": "integer :: {}(3, *)", "MPI_Status": "type(MPI_Status) :: {}"}
SPECIAL_ADDRESSES = {"BOTTOM": "integer {}", "IN_PLACE": "integer {}", "BUFFER_AUTOMATIC": "integer {}",
                     "UNWEIGHTED": "integer {}(1)", "WEIGHTS_EMPTY": "integer {}(1)",
                     "ERRCODES_IGNORE": "integer {}(1)", "ARGV_NULL": "character {}(1)",
                     "ARGVS_NULL": "character {}(1,1)", "STATUS_IGNORE": "integer {}(MPI_STATUS_SIZE)",
                     "STATUSES_IGNORE": "integer {}(MPI_STATUS_SIZE,1)"}
CALLBACKS = [f"MPI_{kind}{what}_FN" for kind in ("", "COMM_", "TYPE_", "WIN_")
             for what in ("NULL_COPY", "DUP", "NULL_DELETE")]
HANDLE_TYPE = "type(MPI_{})"
COMPARISON = """elemental logical function {name}(a, b)
{left}, intent(in) :: a
{right}, intent(in) :: b
{name} = {test}
end function"""
SIZE_QUERY = """subroutine mpi_sizeof_{name}(x, size, ierror)
{form} :: x{shape}
integer, intent(out) :: size
integer, optional, intent(out) :: ierror
size = storage_size(x) / 8
if (present(ierror)) ierror = 0
end subroutine"""
# Nothing checks the arguments of mpif.h. Where no call could work, a component gets the wrong shape, and the compiler's
# error names it. Other sizes of REAL and DOUBLE PRECISION show in blocks, which src/bindings/fortran/compiled.c reads.
KIND_CHECKS = ["type TUTTI_KINDS",
               "integer needs_4_byte_default_integer(bit_size(0)/32)",
               "integer needs_8_byte_real_8(1025-maxexponent(0.0_8))",
               "end type",
               "type(TUTTI_KINDS) TUTTI_CHECK", "parameter (TUTTI_CHECK=TUTTI_KINDS((/0/),(/0/)))",
               "real TUTTI_REAL", "common /tuttireal/ TUTTI_REAL",
               "double precision TUTTI_DOUBLE", "common /tuttidouble/ TUTTI_DOUBLE"]
# It tells the library that a caller has this header's MPI_DISTRIBUTE_DFLT_DARG.
DARG_MARK = ["integer TUTTI_DARGS", "common /tuttidargs/ TUTTI_DARGS"]
# A compiler's flags must not resize the modules' own types. There is no kind -1.
MODULE_KIND_CHECK = "integer(merge(4, -1, kind(0) == 4)), parameter, private :: needs_4_byte_default_integer = 0"
# Where flang has no REAL(16), its REAL(2) stands in.
QUADRUPLE = "max(selected_real_kind(33), 2)"
MPICH_BLOCKS = {"mpipriv1": ["BOTTOM", "IN_PLACE", "STATUS_IGNORE"], "mpipriv2": ["STATUSES_IGNORE", "ERRCODES_IGNORE"],
                "mpiprivc": ["ARGVS_NULL", "ARGV_NULL"], "mpifcmb5": ["UNWEIGHTED"], "mpifcmb9": ["WEIGHTS_EMPTY"],
                "mpifcmba": ["BUFFER_AUTOMATIC"]}

Constant = tuple[str, str, int]  # its name, its handle type or nothing, and its value


def fortran_constants(rows: list[tuple[str, str, str]], address_bytes: int) -> list[Constant]:
    constants = [("MPI_ADDRESS_KIND", "", address_bytes), ("MPI_OFFSET_KIND", "", 8), ("MPI_COUNT_KIND", "", 8),
                 ("MPI_INTEGER_KIND", "", 4)]
    # Where C's programs get another value than the ABI's, so do Fortran's.
    own = {"MPI_DISTRIBUTE_DFLT_DARG": text for name, _, text in rows if name == "TUTTI_DARG_DEFAULT"}
    for name, c_type, text in rows:
        text = own.get(name, text)
        if name.startswith(("MPI_T_", "TUTTI_")) or (c_type != "int" and c_type[4:] not in HANDLES):
            continue
        value = (int(text.partition("=")[2] or text, 0) + 2**31) % 2**32 - 2**31
        if name.startswith("MPI_F_"):
            name, value = name.replace("_F_", "_"), value + (name != "MPI_F_STATUS_SIZE")
        # A Fortran string has no final zero.
        value -= name.startswith("MPI_MAX_")
        constants.append((name, "" if c_type == "int" else c_type, value))
    return constants


def old_constants(constants: list[Constant], position_current: str) -> list[str]:
    """In a form that is valid in fixed and in free source."""
    lines = [line for name, _, value in constants for line in (f"integer {name}", f"parameter ({name}={value})")]
    lines += ["integer(8) MPI_DISPLACEMENT_CURRENT", f"parameter (MPI_DISPLACEMENT_CURRENT={position_current})"]
    for name in ("MPI_SUBARRAYS_SUPPORTED", "MPI_ASYNC_PROTECTS_NONBLOCKING"):
        lines += [f"logical {name}", f"parameter ({name}=.false.)"]
    lines += [form.format(f"MPI_{name}") for name, form in SPECIAL_ADDRESSES.items()]
    return lines + [f"external {name}" for name in CALLBACKS + ["MPI_CONVERSION_FN_NULL"]]


def blocks(abi: str) -> dict[str, list[str]]:
    """The common blocks of the special addresses, as src/bindings/fortran/addresses.c has them."""
    return {"standard": {"tutti" + name.lower().replace("_", ""): [name] for name in SPECIAL_ADDRESSES},
            "mpich": MPICH_BLOCKS,
            "openmpi": {"mpi_fortran_" + name.lower(): [name] for name in SPECIAL_ADDRESSES}}[abi]


def in_block(block: str, names: list[str]) -> list[str]:
    return [f"common /{block}/ MPI_{name}" for name in names]


def include_file(old: list[str], functions: list[Function], abi: str) -> str:
    lines = KIND_CHECKS + DARG_MARK * (abi == "standard") + old
    lines += [line for block, names in blocks(abi).items() for line in in_block(block, names)]
    for function in functions:
        if function.flags.get("returns", "void") != "void":
            for name in (f"MPI_{function.name}", f"PMPI_{function.name}"):
                lines += [f"{NUMBER_TYPES[function.flags['returns']]} {name}", f"external {name}"]
    return fixed_form(lines)


def fixed_form(lines: list[str]) -> str:
    heading = "! MPI for Fortran, as Tutti provides it. Generated from its API tables.\n"
    return heading + "".join(f"      {line}\n" for line in lines)


def extension_features(constants: list[Constant]) -> list[str]:
    """What Open MPI's programs test. The extensions themselves are in mpif.h and the usual modules, as with MPICH."""
    has_short_floats = any(name == "MPIX_C_SHORT_FLOAT_COMPLEX" for name, _, _ in constants)
    features = {"": 1, "_FTMPI": 1, "_SHORTFLOAT": int(has_short_floats), "_AFFINITY": 0, "_CUDA": 1, "_ROCM": 1}
    return [line for name, value in features.items()
            for line in (f"integer OMPI_HAVE_MPI_EXT{name}", f"parameter (OMPI_HAVE_MPI_EXT{name}={value})")]


def declaration(function: Function, parameter: Parameter, is_f08: bool) -> str:
    name, kind_name = keyword(function, parameter), parameter.kind_name
    shape = "(*)" * parameter.is_array
    # Unless it is a target, gfortran assumes that no later call can touch the buffer.
    lasting = ", asynchronous, target" * outlasts_call(function, parameter)
    if is_f08 and is_choice(parameter):
        # Without the intent, gfortran would copy a temporary back over what another call has received meanwhile.
        is_read = parameter.is_input and kind_name.startswith("buffer")
        return f"type(*), dimension(..){lasting}{', intent(in)' * is_read} :: {name}"
    if is_f08 and kind_name == "pointer":
        return f"type(c_ptr) :: {name}"
    # The flags of fault tolerance are INTEGER in Open MPI's modules, and LOGICAL in MPICH's.
    if is_choice(parameter) or kind_name == "pointer" or (name == "flag" and "extension" in function.flags):
        return (f"type(*), dimension(*), target :: {name}\n"
                f"!GCC$ ATTRIBUTES NO_ARG_CHECK :: {name}\n!DIR$ IGNORE_TKR {name}")
    if kind_name == "callback":
        return f"external :: {name}"
    if is_f08 and name == "array_of_info":
        return f"type(MPI_Info) :: {name}(*)"
    if kind_name == "c":
        return RAW[parameter.written_type].format(name)
    if is_f08 and kind_name == "status":
        return f"type(MPI_Status) :: {name}{shape}"
    if kind_name == "status":
        return f"integer :: {name}(MPI_STATUS_SIZE{', *' * parameter.is_array})"
    if handle_of(parameter):
        base = HANDLE_TYPE.format(handle_of(parameter)) if is_f08 else "integer"
    elif kind_name in ("string", "bool"):
        base = "logical" if kind_name == "bool" else "character(len=*)"
    else:
        base = NUMBER_TYPES[number_type(function, parameter)]
    return f"{base}{', intent(in)' * parameter.is_input} :: {name}{shape}"


def procedure(function: Function, name: str, is_f08: bool, abi: str) -> str:
    returns = function.flags.get("returns")
    names = [keyword(function, each) for each in function.parameters] + ["ierror"] * (not returns)
    lines = [declaration(function, each, is_f08) for each in function.parameters]
    lines += [f"integer{', optional' * is_f08}, intent(out) :: ierror"] * (not returns)
    sort = "subroutine" if returns in (None, "void") else "function"
    lines += [f"{NUMBER_TYPES[returns]} :: {name}"] if returns and sort == "function" else []
    own = own_label(function, name.lower() + "_") * (abi == "standard")
    label = name if is_f08 and is_bound_to_c(function) else own
    binding = f' bind(c, name="{label}")' * bool(label)
    return "\n".join([f"{sort} {name}({', '.join(names)}){binding}", "import", *lines, f"end {sort}"])


def f08_interfaces(functions: list[Function], twin: str, abi: str) -> list[str]:
    """A large-count form joins the generic name, if its types differ. One with a callback has a name of its own."""
    generics: dict[str, dict[tuple[str, ...], str]] = {}
    for function in functions:
        has_callback = any(each.kind_name == "callback" for each in function.parameters)
        prefix = twin + function.prefix
        generic = prefix + (function.name if has_callback else function.name.removesuffix("_c"))
        types = tuple(declaration(function, each, True).replace("ADDRESS", "COUNT") for each in function.parameters)
        form = procedure(function, prefix + specific_name(function), True, abi)
        generics.setdefault(generic, {}).setdefault(types, form)
    return [interface(name, *forms.values()) for name, forms in generics.items()]


def interface(name: str, *members: str) -> str:
    return "\n".join([f"interface {name}", *members, "end interface"])


def module(name: str, uses: list[str], lines: list[str]) -> str:
    text = "\n".join([f"module {name}", *(f"use {each}" for each in uses), "implicit none", *lines, "end module"])
    # The standard's limit for a line is 132 characters.
    return "".join((line if len(line) <= 130 else " &\n".join(textwrap.wrap(line, 130))) + "\n"
                   for line in text.splitlines())


def comparison(name: str, left: str, right: str, operator: str) -> str:
    sides = [f"{side}%MPI_VAL" if form != "integer" else side for side, form in (("a", left), ("b", right))]
    return COMPARISON.format(name=name, left=left, right=right, test=f" {operator} ".join(sides))


def handle_types(names: dict[str, tuple[str, str]]) -> tuple[list[str], list[str]]:
    """The types with their operators, and the functions behind those. `names` maps patterns to operand forms."""
    declarations = [f"type, bind(c) :: MPI_{kind}\ninteger(c_int) :: MPI_VAL\nend type" for kind in HANDLES]
    bodies = []
    for word, operator in (("eq", "=="), ("neq", "/=")):
        for kind in HANDLES:
            for pattern, forms in names.items():
                name = pattern.format(kind=kind.lower(), word=word)
                declarations += [interface(f"operator({operator})", f"module procedure {name}")]
                left, right = (form.format(kind) for form in forms)
                bodies.append(comparison(name, left, right, operator))
    return declarations, bodies


def size_queries(types: dict[str, str], shape: str) -> tuple[list[str], list[str]]:
    bodies = [SIZE_QUERY.format(name=name, form=form, shape=shape) for name, form in types.items()]
    return [interface("MPI_Sizeof", f"module procedure mpi_sizeof_{name}") for name in types], bodies


def sized_types(constants: list[Constant], prefix: str) -> dict[str, str]:
    has_quadruple = ("MPI_ADDRESS_KIND", "", 8) in constants  # 32-bit ARM has not
    kinds = {32: "4", 64: "8"} | ({128: QUADRUPLE} if has_quadruple else {})
    types = {f"{prefix}int{8 * kind}": f"integer({kind})" for kind in (1, 2, 4, 8)}
    return types | {f"{prefix}{sort}{bits}": f"{sort}({kind})"
                    for sort in ("real", "complex") for bits, kind in kinds.items()}


def types_module(constants: list[Constant]) -> str:
    values = {name: value for name, _, value in constants}
    fields = {values[name]: name for name in ("MPI_SOURCE", "MPI_TAG", "MPI_ERROR")}
    status = [f"integer(c_int) :: {fields.get(i, f'internal{i}')}" for i in range(1, values["MPI_STATUS_SIZE"] + 1)]
    handles, comparisons = handle_types({"mpi_{kind}_{word}": (HANDLE_TYPE, HANDLE_TYPE),
                                         "mpi_{kind}_f08_{word}_f": (HANDLE_TYPE, "integer"),
                                         "mpi_{kind}_f_{word}_f08": ("integer", HANDLE_TYPE)})
    numbers = sized_types(constants, "x")
    sizes, queries = size_queries(numbers | {"character": "character(len=*)", "logical": "logical"}, "(..)")
    return module("mpi_f08_types", ["iso_c_binding, only: c_int"],
                  ["private :: c_int", MODULE_KIND_CHECK, "type, bind(c) :: MPI_Status", *status, "end type",
                   *handles, *sizes, "contains", *comparisons, *queries])


def constants_module(constants: list[Constant], position_current: str) -> str:
    lines = [f"type({handle}), parameter :: {name} = {handle}({value})" for name, handle, value in constants if handle]
    lines += [f"integer, parameter :: {name} = {value}" for name, handle, value in constants if not handle]
    lines += [f"integer(8), parameter :: MPI_DISPLACEMENT_CURRENT = {position_current}",
              "logical, parameter :: MPI_SUBARRAYS_SUPPORTED = .true., MPI_ASYNC_PROTECTS_NONBLOCKING = .true."]
    return module("mpi_f08_compile_constants", ["mpi_f08_types"], lines)


def modules_for_mpich_programs() -> str:
    """Programs that were compiled with MPICH's `use mpi` call these."""
    handles, comparisons = handle_types({"{kind}{word}": (HANDLE_TYPE, HANDLE_TYPE)})
    spellings = {"character": "ch1 ch", "logical": "l4 l", "real(4)": "r4 r", "real(8)": "r8 d", "complex(4)": "cx8 cx",
                 "complex(8)": "cx16", "integer(1)": "i1", "integer(2)": "i2", "integer(4)": "i4 i", "integer(8)": "i8"}
    types = {name: form for form, names in spellings.items() for name in names.split()}
    queries = size_queries(types, "")[1] + size_queries({name + "v": form for name, form in types.items()}, "(*)")[1]
    return (module("mpi_constants", ["iso_c_binding"], [*handles, "contains", *comparisons])
            + module("mpi_sizeofs", [], ["contains", *queries]))


def declared(functions: list[Function], abi: str) -> list[Function]:
    """Sources for Open MPI, whose modules lack the GPU queries, declare C's functions of those names themselves."""
    return [each for each in functions if abi == "mpich" or not re.fullmatch(r"Query_\w+_support", each.name)]


def mpi_module(old: list[str], functions: list[Function], abi: str) -> str:
    procedures = [procedure(each, twin + each.prefix + each.name, False, abi)
                  for twin in ("", "P") for each in declared(functions, abi) if is_in_old_forms(each)]
    # Unlike a common block, a module's variable is never copied into the code that uses it.
    places = [line for block, names in blocks(abi).items()
              for line in (in_block(block, names) if names[1:] else [f'bind(c, name="{block}_") :: MPI_{names[0]}'])]
    return module("mpi", ["mpi_f08_types"], [*old, *places, interface("", *procedures)])


def f08_module(functions: list[Function], abi: str) -> str:
    generics = [each for twin in ("", "P") for each in f08_interfaces(declared(functions, abi), twin, abi)]
    parts = [f"mpi_f08_{part}" for part in ("types", "compile_constants", "link_constants", "callbacks")]
    return module("mpi_f08", [*parts, "iso_c_binding, only: c_ptr"], ["private :: c_ptr", *generics])

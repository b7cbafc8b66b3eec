"""Which functions Fortran has, and what their parameters are there."""

import re
from dataclasses import replace
from pathlib import Path

from prototypes import element_type
from tables import Chapter, Function, Parameter, read_chapter

EXTENSIONS = Path(__file__).resolve().parents[2] / "src" / "bindings" / "extensions.def"
ONLY_IN_C = ("conversions", "hooks", "tools")
STANDARD_NAMES = {"indx": "index", "assertion": "assert", "code": "err"}
ALLOCATED_ADDRESSES = ("baseptr", "buffer_addr")


def fortran_functions(chapters: dict[str, Chapter], overrides: Path, abi: str) -> list[Function]:
    functions = {}
    for name, chapter in chapters.items():
        for function in [] if name in ONLY_IN_C else chapter.functions:
            flags = {key: value for key, value in function.flags.items() if key in ("returns", "extension")}
            flags |= {"narrow": ""} if name == "removed" else {}
            callee = f"P{function.prefix}{function.name}"
            functions[function.name] = replace(function, callee=callee, arguments="...", flags=flags)
    return list((functions | {each.name: each for each in read_chapter(overrides, abi).functions}).values())


def former_extensions(abi: str) -> list[str]:
    """The functions that this ABI's programs also call by the same name with the prefix MPIX_."""
    return re.findall(rf"^RENAMED\({abi}, (\w+), \1\)", EXTENSIONS.read_text(), re.MULTILINE)


def keyword(function: Function, parameter: Parameter) -> str:
    """The name that the standard gives it, which a call may use."""
    kind = function.name.partition("_")[0].lower()
    if parameter.name in ("keyval", "name") and kind in ("comm", "type", "win"):
        return f"{kind}_{parameter.name}"
    return STANDARD_NAMES.get(parameter.name, parameter.name)


def outlasts_call(function: Function, parameter: Parameter) -> bool:
    """Whether MPI may use this buffer after the call has returned."""
    return (parameter.kind_name in ("address", "pointer") or function.name.removesuffix("_c").endswith("_begin")
            or any(each.name in ("request", "win") for each in function.parameters))


def is_choice(parameter: Parameter) -> bool:
    """Whether it is a buffer of any type."""
    if parameter.kind_name == "pointer":
        return parameter.name not in ALLOCATED_ADDRESSES
    return parameter.kind_name in ("buffer", "buffer_or_in_place", "element", "address")


def has_c_label(function: Function) -> bool:
    """Whether it has a form for bind(c), with a label such as MPI_Isend_f08ts."""
    return (not function.name.startswith(("Pack", "Unpack"))
            and any(is_choice(each) and outlasts_call(function, each) for each in function.parameters))


def is_nonblocking_send(function: Function) -> bool:
    return function.name.removesuffix("_c") in ("Isend", "Ibsend", "Irsend", "Issend")


def is_one_sided(function: Function) -> bool:
    return any(each.name == "origin_addr" for each in function.parameters)


def is_bound_to_c(function: Function) -> bool:
    """Whether Tutti's mpi_f08 declares it bind(c). Otherwise gfortran passes a short-lived copy of p(:)%x.

    Whatever can do with that copy does, since for bind(c) gfortran 12 crashes on class(t) and misplaces a section of a
    pointer to components. A send can copy the copy, and a one-sided call or a file access can wait."""
    return has_c_label(function) and not (is_nonblocking_send(function) or is_one_sided(function)
                                          or function.name.startswith("File_"))


def own_label(function: Function, name: str) -> str:
    """Where Tutti's modules call it, if it passes a darray's block sizes. See src/bindings/fortran/dargs.h."""
    has_dargs = function.name.removesuffix("_c") in ("Type_create_darray", "Type_get_contents")
    return f"tutti_{name}" * has_dargs


def is_text(parameter: Parameter) -> bool:
    return parameter.kind_name == "string" or parameter.written_type in ("strings", "table")


def handle_of(parameter: Parameter) -> str:
    return "request" if parameter.kind_name == "raw_request" else parameter.kind.handle


def number_type(function: Function, parameter: Parameter) -> str:
    """The C type of what Fortran passes. The oldest functions have INTEGER where C has an address."""
    in_c = element_type(parameter, function.wide)
    return "int" if in_c == "MPI_Aint" and "narrow" in function.flags else in_c


def is_in_old_forms(function: Function) -> bool:
    return not function.name.endswith("_c")


def specific_name(function: Function) -> str:
    """Of its procedure in mpi_f08, after the prefix."""
    return function.name + ("_f08ts" if any(map(is_choice, function.parameters)) else "_f08")

"""Writes the C functions that Fortran calls. Their helpers are in src/bindings/fortran/call.h."""

import re
from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import Iterator

from fortran_functions import (former_extensions, handle_of, has_c_label, is_bound_to_c, is_choice, is_in_old_forms,
                               is_nonblocking_send, is_one_sided, is_text, number_type, own_label, specific_name)
from tables import Function, Parameter

# Of the arrays of handles whose entries give no length.
LENGTHS = {"sendtypes": "fortran_blocks(*comm, {neighbors}, true, sendbuf_address)",
           "recvtypes": "fortran_blocks(*comm, {neighbors}, false, NULL)",
           "array_of_datatypes": "max_datatypes"}
SENTINELS = {"weights": "weights", "sourceweights": "weights", "destweights": "weights",
             "array_of_errcodes": "errcodes"}
NO_GAPS = '"cannot use an array section with gaps; pass a contiguous array"'
KEEP_LEADING_BLANKS = ("Comm_set_name", "Type_set_name", "Win_set_name", "Add_error_string")


@dataclass
class Conversion:
    received_as: str
    passed_as: str
    before: list[str] = field(default_factory=list)
    after: list[str] = field(default_factory=list)


@dataclass
class Procedure:
    """One way to call a function from Fortran."""

    names: list[str]
    profiling_names: list[str]
    is_f08: bool = False
    is_bound: bool = False


@dataclass(frozen=True)
class Code:
    """A C function without its name. Procedures with the same code share it."""

    result: str
    parameters: tuple[str, ...]
    lines: tuple[str, ...]


def each_element(count: str, statement: str) -> str:
    return f"for (int64_t i = 0; i < {count}; i++) {statement};"


def length_of(function: Function, parameter: Parameter) -> str:
    length = parameter.length or LENGTHS[parameter.name].format(neighbors=int("eighbor" in function.name))
    return "*" + length if length.isidentifier() else length


def copied(function: Function, parameter: Parameter, c_type: str, to_c: str, to_fortran: str) -> Conversion:
    """For a handle or a number that C holds in another type. The conversions have {} for their argument."""
    name, copy, reads = parameter.name, f"{parameter.name}_c", parameter.mode not in ("out", "new")
    if parameter.is_input and not parameter.is_array:
        return Conversion(f"const int *{name}", to_c.format(f"*{name}"))
    if not parameter.is_array:
        value = to_c.format(f"*{name}") if reads else "0"
        return Conversion(f"int *{name}", f"&{copy}", [f"{c_type} {copy} = {value};"],
                          [f"*{name} = {to_fortran.format(copy)};"])
    count = f"{name}_count"
    before = [f"int64_t {count} = {length_of(function, parameter)};",
              f"{c_type} *{copy} = fortran_scratch(&call, {count}, sizeof({c_type}));"]
    before += [each_element(count, f"{copy}[i] = {to_c.format(f'{name}[i]')}")] * reads
    write = f"{'' if reads else f'if ({copy}[i]) '}{name}[i] = {to_fortran.format(f'{copy}[i]')}"
    return Conversion(f"int *{name}", copy, before, [] if parameter.is_input else [each_element(count, write)])


def must_be_contiguous(function: Function, parameter: Parameter) -> bool:
    """Whether MPI and the program share the memory after the call, so that a copy would not do."""
    is_attached = parameter.name == "base" or (parameter.name, parameter.kind_name) == ("buffer", "address")
    return is_choice(parameter) and (is_attached or function.name.startswith(("Psend_init", "Precv_init")))


def comm_for_errors(function: Function) -> str:
    has_comm = any(each.name == "comm" for each in function.parameters)
    return "HANDLE_FROM_INT(*comm, MPI_COMM_NULL)" if has_comm else "MPI_COMM_NULL"


def refusal(function: Function) -> str:
    """What precedes the call in mpi_f08."""
    return (f'call.refusal ? tutti_Refuse_section({comm_for_errors(function)}, "MPI_{function.name}", call.refusal) : '
            * any(map(is_choice, function.parameters)))


def is_datatype(parameter: Parameter) -> bool:
    return handle_of(parameter) == "datatype" and parameter.is_input


def contents_of(function: Function, buffer: Parameter) -> tuple[str, Parameter | None]:
    """The count and the datatype that follow a buffer. The count is 1 where it is an array or missing."""
    count = "1"
    if buffer.name == "inbuf" and function.name.startswith("Unpack"):
        return count, None
    for each in function.parameters[function.parameters.index(buffer):]:
        if is_datatype(each):
            return count, each
        count = f"*{each.name}" if each.kind_name == "count" and not each.is_array else count
    return count, None


def choice(function: Function, parameter: Parameter, has_descriptors: bool) -> Conversion:
    name, address = parameter.name, f"{parameter.name}_address"
    if not has_descriptors:
        return Conversion(f"void *{name}", address, [f"void *{address} = fortran_address({name});"])
    count, datatype = contents_of(function, parameter)
    if datatype and not datatype.is_array:
        handle = f"*{datatype.name}"
    else:
        handle = f"HANDLE_TO_INT({'MPI_BYTE' if datatype else 'MPI_DATATYPE_NULL'}, MPI_DATATYPE_NULL)"
    lines = [f"{name} = fortran_sized(&call, {name}, {count}, {handle});"]
    lines += [f"if (fortran_has_gaps({name})) call.refusal = {NO_GAPS};"] * must_be_contiguous(function, parameter)
    value = f"fortran_section(&call, {name}, {int(not parameter.is_input)})"
    if parameter.kind_name == "pointer" or name == "location" or must_be_contiguous(function, parameter):
        value = f"fortran_address(((const struct descriptor *){name})->base)"
    return Conversion(f"const void *{name}", address, [*lines, f"void *{address} = {value};"])


def describes_later_data(function: Function) -> bool:
    """Whether it takes datatypes for buffers that other calls will pass."""
    return function.name == "File_set_view" or any(each.name == "newtype" for each in function.parameters)


def kind_checks(function: Function, is_f08: bool) -> list[str]:
    """For each datatype that describes data. A query, such as MPI_Type_size, is right whatever the kinds."""
    buffers = list(filter(is_choice, function.parameters))
    if not (buffers or describes_later_data(function)):
        return []
    called, lines = f'"MPI_{function.name}"', []
    check = "FORTRAN_DEFER_KIND(" if is_f08 and not buffers else f"FORTRAN_CHECK_KIND({called}, "
    for datatype in filter(is_datatype, function.parameters):
        name = datatype.name
        described = [each for each in buffers if is_f08 and contents_of(function, each)[1] == datatype]
        if datatype.is_array and described:
            lines += [each_element(f"{name}_count", f"FORTRAN_CHECK_BUFFER({called}, {name}[i], {each.name}, 0)")
                      for each in described]
        elif datatype.is_array:
            lines += [each_element(f"{name}_count", f"{check}{name}[i])")]
        elif described:
            # Away from the root, a buffer may be a placeholder that the count does not describe.
            counts = {each.name: "0" if "is_root" in each.condition else contents_of(function, each)[0]
                      for each in described}
            lines += [f"FORTRAN_CHECK_BUFFER({called}, *{name}, {each}, {counts[each]});" for each in counts]
        elif not (is_f08 and name == "target_datatype"):  # it matches the buffer's
            lines += [f"{check}*{name});"]
    return lines


def sending_a_copy(function: Function, passed_as: dict[str, str]) -> tuple[list[str], str]:
    """What precedes a nonblocking send's call in mpi_f08, and the call. A copy may need a large count."""
    lines = [f"MPI_Count count_c = *count; MPI_Datatype datatype_c = {passed_as['datatype']};",
             "if (fortran_may_be_temporary(buf))",
             "    buf_address = fortran_keep_message(&call, buf, &count_c, &datatype_c);"]
    wide = replace(function, callee=function.callee + "_c")
    kept = passed_as | {"count": "count_c", "datatype": "datatype_c"}
    call = function.call(kept)
    return lines, call if function.wide else f"count_c > INT_MAX ? {wide.call(kept)} : {call}"


def conversion(function: Function, parameter: Parameter, is_f08: bool) -> Conversion:
    name, kind_name = parameter.name, parameter.kind_name
    if is_choice(parameter):
        return choice(function, parameter, is_f08)
    if handle_of(parameter):
        null = f"MPI_{handle_of(parameter).upper()}_NULL"
        return copied(function, parameter, parameter.kind.c_type,
                      f"HANDLE_FROM_INT({{}}, {null})", f"HANDLE_TO_INT({{}}, {null})")
    if kind_name == "string" and parameter.is_input:
        converter = "fortran_text" if function.name in KEEP_LEADING_BLANKS else "fortran_string"
        return Conversion(f"const char *{name}", f"{converter}(&call, {name}, {name}_length)")
    if kind_name == "string":
        return Conversion(f"char *{name}", f"{name}_c",
                          [f"char *{name}_c = fortran_string_room(&call, {name}_length);"],
                          [f"fortran_string_return({name}, {name}_length, {name}_c);"])
    if kind_name == "status":
        return Conversion(f"void *{name}", f"fortran_status({name})")
    if name in SENTINELS:
        return Conversion(f"int *{name}", f"fortran_{SENTINELS[name]}({name})")
    if name == "array_of_dargs":
        return Conversion(f"int *{name}", f"FORTRAN_DARGS(&call, {name}, *ndims)")
    if name == "array_of_integers":
        return Conversion(f"int *{name}", name, after=[f"if (!error) FORTRAN_CONTENTS_RETURN(*datatype, {name});"])
    if name == "buffer_addr" and not is_f08:  # there it is the buffer itself
        return Conversion(f"void *{name}", "&(void *){NULL}")
    if kind_name in ("c", "callback", "pointer"):
        return Conversion(f"void *{name}", name)
    if kind_name == "index":
        after = each_element("*outcount", f"{name}[i]++") if parameter.is_array else f"*{name} += *{name} >= 0;"
        return Conversion(f"int *{name}", name,
                          after=[f"if (error == MPI_SUCCESS || error == MPI_ERR_IN_STATUS) {after}"])
    c_type = number_type(function, parameter)
    if c_type == "int" and parameter.kind.c_type == "MPI_Aint":
        return copied(function, parameter, "MPI_Aint", "{}", "(int){}")
    return Conversion(f"{c_type} *{name}", f"*{name}" if parameter.is_input and not parameter.is_array else name)


def ending(function: Function, uses_sections: bool) -> str:
    """Sections are copied back when the operation is over."""
    names = [each.name for each in function.parameters]
    if uses_sections and is_one_sided(function):
        copies = ["call.sections", *(f"fortran_may_be_temporary({each.name})"
                                     for each in filter(is_choice, function.parameters))]
        return (f"if (!error && ({' || '.join(copies)})) "
                "error = tutti_Win_complete_locally(HANDLE_FROM_INT(*win, MPI_WIN_NULL));")
    return "fortran_sections_follow(&call, error, &request_c);" * (uses_sections and "request" in names)


def file_precaution(function: Function, is_f08: bool) -> list[str]:
    """A file access on a copy must end within its call. Without a descriptor, a copy cannot be told from the array;
    but programs count only on split collectives to take one, as other MPIs do those at once."""
    is_split = function.name.removesuffix("_c").endswith("_begin")
    if not is_f08:
        return ["tutti_File_expect_temporary();"] * is_split
    outlasts = is_split or function.name.startswith(("File_iread", "File_iwrite"))
    return ["if (call.sections || fortran_may_be_temporary(buf)) tutti_File_expect_temporary();"] * outlasts


def wrapper(function: Function, procedure: Procedure) -> Code:
    is_f08 = procedure.is_f08
    conversions = {each.name: conversion(function, each, is_f08) for each in function.parameters}
    passed_as = {name: each.passed_as for name, each in conversions.items()}
    keeps_message = is_f08 and is_nonblocking_send(function)
    copying, call = sending_a_copy(function, passed_as) if keeps_message else ([], function.call(passed_as))
    returns = function.flags.get("returns")
    received = [each.received_as for each in conversions.values()] + ["int *ierror"] * (not returns)
    received += [f"size_t {each.name}_length" for each in function.parameters if is_text(each)]
    lines = [f"struct descriptor {each.name}_array; {each.name} = fortran_descriptor(&{each.name}_array, {each.name});"
             for each in function.parameters if procedure.is_bound and is_choice(each)]
    lines += [line for each in conversions.values() for line in each.before] + kind_checks(function, is_f08) + copying
    lines += file_precaution(function, is_f08)
    if returns:
        lines += [f"{'' if returns == 'void' else 'return '}{call};"]
    else:
        lines += [f"int error = {refusal(function) * is_f08}{call};"]
        uses_sections = any("fortran_section(" in line for line in lines)
        store = f"if (call.sections) error = fortran_sections_end(&call, error, {comm_for_errors(function)});"
        lines += [ending(function, uses_sections), store * uses_sections]
        lines += [line for each in conversions.values() for line in each.after] + ["if (ierror) *ierror = error;"]
    if any("&call" in line for line in lines):
        lines = ["struct fortran_call call = {0};", *lines, "fortran_finish(&call);"]
    return Code(returns or "void", tuple(received), tuple(filter(None, lines)))


def own_entry(function: Function, symbol: str) -> str:
    """It goes on to the usual name, which a profiler may have taken."""
    received = [conversion(function, each, False).received_as for each in function.parameters]
    heading = f"void {own_label(function, symbol)}({', '.join(received)}, int *ierror)"
    call = f"{symbol}({', '.join(each.name for each in function.parameters)}, ierror)"
    return f"EXPORTED {heading};\n{heading}\n{{\n    FORTRAN_FROM_OWN_MODULE({call});\n}}\n"


def f08_spellings(function: Function, abi: str) -> tuple[list[str], list[str]]:
    """Its names in mpi_f08, and those of the profiling interface."""
    prefix, specific = function.prefix[:-1].lower(), specific_name(function).lower()
    if abi != "mpich":
        return [f"{prefix}_{specific}_"], [f"p{prefix}_{specific}_"]
    # MPICH 4.0 marks a large-count form at the end of the name, and has the status conversions in a module.
    spellings = dict.fromkeys([specific, re.sub(r"_c(_f08\w*)", r"\1_large", specific)])
    in_module = [f"__mpi_f08_types_MOD_mpi_{function.name.lower()}"] * function.name.startswith("Status_f")
    return ([f"{prefix}_{each}_" for each in spellings] + in_module,
            [f"p{prefix}_{specific}_", *(f"p{prefix}r_{each}_" for each in spellings)])


def procedures(function: Function, abi: str, was_extension: bool) -> Iterator[Procedure]:
    def spelled(*endings: str) -> tuple[list[str], list[str]]:
        names = [f"{prefix}{function.name}{ending}".lower()
                 for prefix in [function.prefix] + ["MPIX_"] * was_extension for ending in endings]
        return names, ["p" + each for each in names]

    if is_in_old_forms(function):
        yield Procedure(*spelled("_", "__", *["_cptr_"] * any(each.name == "baseptr" for each in function.parameters)))
    if has_c_label(function):
        label = f"MPI_{specific_name(function)}"
        yield Procedure([label], ["P" + label], is_f08=True, is_bound=True)
    if abi == "mpich" or not is_bound_to_c(function):
        yield Procedure(*f08_spellings(function, abi), is_f08=True)
    if abi == "openmpi" and is_in_old_forms(function):  # its mpi_f08 passes a buffer by its address alone
        yield Procedure(*spelled("_f08_"), is_f08=not any(map(is_choice, function.parameters)))


def definition(code: Code, names: list[str]) -> str:
    symbol, *aliases = dict.fromkeys(names)
    heading = f"{code.result} {symbol}({', '.join(code.parameters) or 'void'})"
    body = "".join(f"    {line}\n" for line in code.lines)
    return (f"EXPORTED {heading};\nFORTRAN_LOCAL_NAME({symbol});\n{heading}\n{{\n{body}}}\n"
            + "".join(f"FORTRAN_ALIAS({symbol}, {each});\n" for each in aliases))


def visible_in_c(function: Function, procedure: Procedure, unseen: str) -> Code:
    """It calls C's MPI_ name, for a profiler there, unless one has taken the Fortran name and so has seen the call."""
    code = wrapper(replace(function, callee=function.callee.replace("PMPI", "MPI"),
                           arguments=function.arguments.replace("PMPI_", "MPI_")), procedure)
    call = f"local_{unseen}({', '.join(re.split(r'[ *]', each)[-1] for each in code.parameters)});"
    leave = f"{{ {call} return; }}" if code.result == "void" else f"return {call}"
    return replace(code, lines=(f"if (FORTRAN_IS_TAKEN({procedure.names[0]})) {leave}", *code.lines))


def definitions(function: Function, abi: str, was_extension: bool) -> list[str]:
    # A C profiler sees no Fortran call on Open MPI, and those that are built for it count on that.
    is_visible = abi != "openmpi" and "PMPI" in function.callee + function.arguments
    names: dict[Code, list[str]] = defaultdict(list)
    own: list[str] = []
    for each in procedures(function, abi, was_extension):
        code = wrapper(function, each)
        names[code] += each.profiling_names
        names[visible_in_c(function, each, names[code][0]) if is_visible else code] += each.names
        if abi == "standard" and own_label(function, each.names[0]):
            own += [own_entry(function, symbol) for symbol in (each.names[0], each.profiling_names[0])]
    return [definition(*each) for each in names.items()] + own


def wrappers(functions: list[Function], abi: str) -> str:
    parts = [f'#include "bindings/fortran/{name}.h"' for name in ("dargs", "kinds", "special", "symbols")]
    parts += ["#include <limits.h>"]
    extensions = former_extensions(abi)
    return "\n".join(parts + [text for each in functions for text in definitions(each, abi, each.name in extensions)])

"""Describes each function to the observers of calls. src/base/call.h has the roles and the flags."""

import re

from tables import Function, Parameter

ROLES_OF_KINDS = {"dest": "DEST", "source": "SOURCE", "root": "ROOT", "tag": "SEND_TAG", "receive_tag": "RECEIVE_TAG"}
ROLES_OF_NAMES = {
    "target_rank": "TARGET_RANK", "target_disp": "TARGET_DISP", "target_count": "TARGET_COUNT",
    "target_datatype": "TARGET_TYPE", "assertion": "ASSERTION", "lock_type": "LOCK_TYPE", "partitions": "PARTITIONS",
    "partition": "PARTITION", "partition_low": "PARTITION", "partition_high": "LAST_PARTITION",
    "array_of_partitions": "PARTITION_LIST", "position": "POSITION",
}
ROLES_WITH_WINDOWS = {"rank": "TARGET_RANK", "base": "BASE", "size": "SIZE"}
HANDLES_WITH_ROLES = ("comm", "win", "file", "session", "group", "op", "request")
# What may be called before MPI_Init, and so at no thread level.
THREAD_SAFE = re.compile("(Info|Error|Add_error|Remove_error|Abi|T)_.*|Errhandler_free|Session_(init|c.*_errhandler)")

# The two halves of a buffer's layout (src/observe/layout.h). MPI_IN_PLACE and MPI_NO_OP need no mention.
USERS = {
    "": "ALL", "recvbuf": "ALL", "sendbuf != MPI_IN_PLACE": "ALL", "op_handle != MPI_NO_OP": "ALL",
    "root != MPI_PROC_NULL": "ROOT_AND_OTHERS", "collective_has_share(root)": "SHARERS",
    "collective_is_root(root, comm)": "ROOT", "comm->rank > 0 || sendbuf == MPI_IN_PLACE": "LATER_RANKS",
    "collective_destinations(comm) > 0": "SENDERS", "collective_sources(comm) > 0": "RECEIVERS",
}
LENGTHS = {
    "comm->peer_count": "peers", "collective_destinations(comm)": "destinations", "collective_sources(comm)": "sources",
}


def is_buffer(parameter: Parameter) -> bool:
    return parameter.kind_name.startswith("buffer") or parameter.kind_name == "element"


def buffer_roles(function: Function, buffer: Parameter, side: str) -> tuple[dict[str, Parameter], str]:
    """Also its layout."""
    following = function.parameters[function.parameters.index(buffer) + 1:]
    roles = {"BUFFER": buffer, "TYPE": next(each for each in following if each.kind.handle == "datatype")}
    blocks = buffer.written_type or "one"
    if buffer.kind_name != "element":
        count = roles["COUNT"] = next(each for each in following if each.kind_name in ("count", "large_count"))
        after = following[following.index(count) + 1]
        if count.length and after.is_array:
            roles["DISPLACEMENTS"], blocks = after, LENGTHS[count.length]
    layout = f"USED_BY_{USERS[buffer.condition]} | BLOCKS_{blocks.upper()}"
    return {f"{side}_{role}": parameter for role, parameter in roles.items()}, layout


def role_of(function: Function, parameter: Parameter) -> str | None:
    name, mode, handle = parameter.name, parameter.mode, parameter.kind.handle
    if mode == "new":
        return "NEW"
    if parameter.kind_name == "raw_request":
        return "REQUESTS" if parameter.is_array else "REQUEST"
    if parameter.kind_name == "address" and name in ("inbuf", "outbuf"):
        return "PACKED"
    if handle == "request" and mode == "inout":
        return "REQUESTS"
    if handle and mode in ("free", "inout"):
        return "FREED"
    if handle in HANDLES_WITH_ROLES and parameter.is_input and not parameter.is_array:
        return handle.upper()
    if mode == "out":
        return {"bool": "FLAG", "status": "STATUS"}.get(parameter.kind_name)
    for each in function.parameters:
        if each.length == name and each.name in ("array_of_requests", "array_of_partitions"):
            return "REQUEST_COUNT" if each.name == "array_of_requests" else "PARTITION"
    if name in ROLES_WITH_WINDOWS and any(each.kind.handle == "win" for each in function.parameters):
        return ROLES_WITH_WINDOWS[name]
    if parameter.kind_name == "tag" and any(each.name == "source" for each in function.parameters) and name == "tag":
        return "RECEIVE_TAG"
    return ROLES_OF_KINDS.get(parameter.kind_name) or ROLES_OF_NAMES.get(name)


def roles_and_layouts(function: Function) -> tuple[dict[str, Parameter], list[str]]:
    roles: dict[str, Parameter] = {}
    layouts = ["0", "0"]
    for parameter in function.parameters if "tool" not in function.flags else []:
        if is_buffer(parameter) and parameter.is_input and "SEND_BUFFER" in roles:
            roles["COMPARE_BUFFER"] = parameter
        elif is_buffer(parameter):
            side = "SEND" if parameter.is_input else "RECEIVE"
            more, layouts[not parameter.is_input] = buffer_roles(function, parameter, side)
            roles |= more
        elif role := role_of(function, parameter):
            roles.setdefault("SECOND_NEW" if role == "NEW" and role in roles else role, parameter)
    return roles, layouts


def flags_of(function: Function, roles: dict[str, Parameter]) -> list[str]:
    name = function.name.removesuffix("_c")
    makes_request = any(each.mode == "new" and each.kind.handle == "request" for each in function.parameters)
    flags = {
        "IS_COLLECTIVE": "collective" in function.flags,
        "IS_NONBLOCKING": makes_request and not name.endswith("_init"),
        "IS_PERSISTENT": makes_request and name.endswith("_init"),
        "STARTS_REQUESTS": "REQUESTS" in roles and name.startswith("Start"),
        "COMPLETES_REQUESTS": "REQUESTS" in roles and name.startswith(("Wait", "Test")),
        "POLLS": re.fullmatch("Test(any|all|some)?|Im?probe|Request_get_status.*|Win_test|Parrived", name),
        "IS_WIDE": function.wide,
        "IS_TOOL": name.startswith("T_"),
        "IS_INTERNAL": "hook" in function.flags and not name.endswith("_fortran"),
        "IS_THREAD_SAFE": THREAD_SAFE.fullmatch(name),
        "UPDATES_BUFFER": "RECEIVE_BUFFER" in roles and roles["RECEIVE_BUFFER"].mode == "inout",
        "HAS_TYPE_ARRAYS": "RECEIVE_TYPE" in roles and roles["RECEIVE_TYPE"].is_array,
        "HAS_SHARES": "SEND_COUNT" in roles and roles["SEND_COUNT"].is_array and "SEND_DISPLACEMENTS" not in roles,
        "INITIALIZES": "initializes" in function.flags,
    }
    return [f"CALL_{flag}" for flag, holds in flags.items() if holds]


def identifier(function: Function) -> str:
    return "FUNCTION_" + function.name.removesuffix("_c")


def descriptor(function: Function, variable: str, name: str) -> str:
    roles, layouts = roles_and_layouts(function)
    new, freed = (f"OBJECT_{roles[role].kind.handle.upper()}" if role in roles else "0" for role in ("NEW", "FREED"))
    text = [*map(repr, name), "0", *(f"ARG_{role}" for role in roles), "ROLES"]
    fields = [identifier(function), " | ".join(flags_of(function, roles)) or "0", f"{{{', '.join(layouts)}}}",
              f"{new} | {freed} << 4", str(len(name) + 1), f"{{{', '.join(text)}}}"]
    return f"DESCRIPTOR({variable}) = {{{', '.join(fields)}}};\n"


def observed_arguments(function: Function, received_as: dict[str, str]) -> list[str]:
    """In the descriptor's order, each as an int64_t."""
    def is_number(each: Parameter) -> bool:
        is_pointer = each.kind.handle or each.kind_name == "raw_request" or "void" in each.kind.c_type
        return each.is_input and not each.is_array and not is_pointer

    return [f"(int64_t){'' if is_number(each) else '(uintptr_t)'}{received_as[each.name]}"
            for each in roles_and_layouts(function)[0].values()]


def identifiers(functions: list[Function]) -> str:
    names = "".join(f"    {name},\n" for name in dict.fromkeys(map(identifier, functions)))
    return f"#pragma once\n\nenum {{\n    FUNCTION_NONE,\n{names}    FUNCTIONS\n}};\n"

"""The kinds that a parameter can have. The checks are C functions, in src/bindings/checks.h."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Kind:
    c_type: str
    wide_type: str = ""  # its type in the _c form, where that differs
    check: str = ""  # called with the parameter's name and value
    needs: str = ""  # another parameter that the check gets too
    handle: str = ""  # the kind of object that it names


def handle(name: str, check: str = "", needs: str = "") -> Kind:
    return Kind("MPI_" + name.capitalize(), check=check, needs=needs, handle=name)


KINDS = {
    "int": Kind("int"),
    "bool": Kind("int"),
    "index": Kind("int"),  # counts from 1 in Fortran
    "natural": Kind("int", check="check_natural"),
    "positive": Kind("int", check="check_positive"),
    "length": Kind("int", check="check_count"),  # a count that _c does not widen
    "aint": Kind("MPI_Aint"),
    "size": Kind("MPI_Aint", check="check_size"),
    "offset": Kind("MPI_Offset"),
    "large": Kind("MPI_Count"),
    "large_count": Kind("MPI_Count", check="check_count"),
    "count": Kind("int", "MPI_Count", "check_count"),
    "number": Kind("int", "MPI_Count"),
    "displacement": Kind("int", "MPI_Aint"),
    "span": Kind("MPI_Aint", "MPI_Count"),
    "rank": Kind("int", check="check_rank", needs="comm"),
    "dest": Kind("int", check="check_dest", needs="comm"),
    "source": Kind("int", check="check_source", needs="comm"),
    "root": Kind("int", check="check_root", needs="comm"),
    "tag": Kind("int", check="check_tag"),
    "receive_tag": Kind("int", check="check_receive_tag"),
    "comm": handle("comm"),
    "intracomm": handle("comm", "check_intracomm"),
    "intercomm": handle("comm", "check_intercomm"),
    "datatype": handle("datatype", "check_committed"),
    "any_datatype": handle("datatype"),
    "op": handle("op", "check_reduction", "datatype"),
    "any_op": handle("op"),
    "errhandler": handle("errhandler"),
    "file": handle("file"),
    "group": handle("group"),
    "info": handle("info"),
    "message": handle("message"),
    "request": handle("request"),
    "raw_request": Kind("MPI_Request"),  # may be null, and is passed on as a handle
    "session": handle("session"),
    "win": handle("win"),
    "status": Kind("MPI_Status"),
    "string": Kind("char"),
    "buffer": Kind("void", check="check_buffer"),
    "buffer_or_in_place": Kind("void", check="check_buffer_or_in_place"),
    "element": Kind("void"),  # a buffer that holds one of `datatype`; the function checks it
    "address": Kind("void"),  # any address that is only read through; with a mode, one that is written through
    "value": Kind("void"),  # the same, but not null
    "pointer": Kind("void *"),  # an opaque value, such as an attribute
    "cvar_handle": Kind("MPI_T_cvar_handle"),
    "pvar_handle": Kind("MPI_T_pvar_handle"),
    "pvar_session": Kind("MPI_T_pvar_session"),
    "enumtype": Kind("MPI_T_enum"),
    "event_registration": Kind("MPI_T_event_registration"),
    "event_instance": Kind("MPI_T_event_instance"),
    "cb_safety": Kind("MPI_T_cb_safety"),
    "callback": Kind(""),  # written callback(TYPE)
    "c": Kind(""),  # written c(TYPE), with ~ for a space: passed on untouched
}

HANDLES_WITH_ERROR_HANDLERS = ("comm", "win", "file", "session")

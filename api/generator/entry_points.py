"""Writes the C function behind each MPI name."""

import re
from dataclasses import dataclass, field

from descriptors import descriptor, observed_arguments
from kinds import HANDLES_WITH_ERROR_HANDLERS
from prototypes import element_type, prototype
from tables import Function, Parameter

ARGUMENTS_IN_REGISTERS = 6


@dataclass
class Handling:
    """The statements that one parameter adds to an entry point."""

    received_as: str
    passed_as: str
    variables: list[str] = field(default_factory=list)
    lookups: list[str] = field(default_factory=list)
    checks: list[str] = field(default_factory=list)
    places: list[str] = field(default_factory=list)
    results: list[str] = field(default_factory=list)
    on_failure: list[str] = field(default_factory=list)


def require(check: str) -> str:
    return f"if (unlikely(error = {check})) goto done;"


def require_pointer(parameter: Parameter, variable: str) -> str:
    return require(f'check_pointer("{parameter.name}", {variable} != NULL)')


def value_check(parameter: Parameter, value: str) -> list[str]:
    kind = parameter.kind
    arguments = [f'"{parameter.name}"', value] + ([kind.needs] if kind.needs else [])
    return [require(f"{kind.check}({', '.join(arguments)})")] if kind.check else []


def find(parameter: Parameter, handle: str, variable: str) -> list[str]:
    kind = f"OBJECT_{parameter.kind.handle.upper()}"
    failure = f'error = bad_handle("{parameter.name}", {kind}, (uintptr_t){handle}); goto done;'
    return [f"{variable} = object_find({kind}, (uintptr_t){handle});", f"if (unlikely(!{variable})) {{ {failure} }}"]


def handle_parameter(parameter: Parameter) -> Handling:
    name, kind = parameter.name, parameter.kind
    raw, null = f"{name}_handle", f"MPI_{kind.handle.upper()}_NULL"
    handling = Handling(raw, name, [f"struct {kind.handle} *{name} = NULL;"])
    if parameter.mode == "new":
        handling.passed_as = f"&{name}"
        handling.checks = [require_pointer(parameter, raw)]
        handling.results = [f"*{raw} = {name} ? ({kind.c_type})object_hand_out(&{name}->object) : {null};"]
        handling.on_failure = [f"if ({raw}) *{raw} = {null};"]
    elif parameter.mode == "free":
        handling.lookups = [require_pointer(parameter, raw), *find(parameter, f"*{raw}", name)]
        handling.checks = [require(f'check_freeable("{name}", &{name}->object)')]
        handling.results = [f"object_take_back(&{name}->object);", f"*{raw} = {null};"]
    elif parameter.mode == "maybe":
        handling.lookups = guarded(f"{raw} != {null}", find(parameter, raw, name))
    else:
        handling.lookups = find(parameter, raw, name)
        handling.checks = value_check(parameter, name)
    return handling


def array_parameter(parameter: Parameter, wide: bool) -> Handling:
    name, kind = parameter.name, parameter.kind
    handling, element = Handling(name, name), f"{name}[i]"
    if kind.wide_type and parameter.is_input:
        handling.received_as, element = f"{name}_array", f"{name}_array[i]"
        handling.variables = [f"struct numbers {name} = {{{name}_array, sizeof({element_type(parameter, wide)})}};"]
    if not parameter.length or parameter.mode == "maybe":
        return handling
    handling.checks = guarded(f"({parameter.length}) > 0", [require_pointer(parameter, handling.received_as)])
    each = value_check(parameter, "element" if kind.handle else element)
    if kind.handle:
        each = [f"struct {kind.handle} *element;", *find(parameter, element, "element"), *each]
    if each and parameter.is_input:
        handling.checks += [f"for (int64_t i = 0, end = {parameter.length}; i < end; i++) {{", *each, "}"]
    return handling


def widened_output(parameter: Parameter, wide: bool) -> Handling:
    name, raw = parameter.name, f"{parameter.name}_out"
    narrower = {"int": "int_or_undefined", "MPI_Aint": "aint_or_undefined"}.get(element_type(parameter, wide))
    narrowed = f"{narrower}({name})" if narrower else name
    checks = [require_pointer(parameter, raw)]
    if parameter.mode == "inout":
        checks += [f"{name} = *{raw};", *value_check(parameter, name)]
    return Handling(raw, f"&{name}", [f"int64_t {name} = 0;"], checks=checks, results=[f"*{raw} = {narrowed};"])


def swap(datatype: str, function: str, arguments: str) -> list[str]:
    """By way of a copy, so that the type can otherwise stay in a register."""
    return [f"placed = {datatype};", require(f"{function}(&placed, {arguments})"), f"{datatype} = placed;"]


def placing(buffer: str, count: Parameter, datatype: Parameter, following: list[Parameter]) -> list[str]:
    if not count.is_array:
        return swap(datatype.name, "place_buffer", f"{buffer}, {count.name}")
    after = following[following.index(count) + 1]
    displacements = after.name if after.is_array else "(struct numbers){0}"
    if after.is_array and not after.kind.wide_type:
        displacements = f"(struct numbers){{{after.name}, sizeof *{after.name}}}"
    blocks = f"{buffer}, {count.length}, {count.name}, {displacements}"
    if datatype.is_array:
        return [require(f"place_typed_blocks({datatype.name}, {blocks})")]
    return swap(datatype.name, "place_blocks", blocks)


def buffer_parameter(parameter: Parameter, following: list[Parameter]) -> Handling:
    count = next((each for each in following if each.kind_name in ("count", "large_count")), None)
    datatype = next((each for each in following if each.kind.handle == "datatype"), None)
    if not count or not datatype:
        raise SystemExit(f"the buffer {parameter.name} needs a count and a datatype after it")
    if datatype.is_array:
        extent = "0, NULL"
    elif count.is_array:
        extent = f"{parameter.name} ? 0 : numbers_sum({count.name}, {count.length}), {datatype.name}"
    else:
        extent = f"{count.name}, {datatype.name}"
    return Handling(parameter.name, parameter.name, checks=value_check(parameter, f"{parameter.name}, {extent}"),
                    places=placing(parameter.name, count, datatype, following))


def handling_of(parameter: Parameter, following: list[Parameter], wide: bool) -> Handling:
    name, kind_name = parameter.name, parameter.kind_name
    if kind_name.startswith("buffer"):
        return buffer_parameter(parameter, following)
    if kind_name == "element":
        return Handling(name, name, places=swap("datatype", "place_buffer", f"{name}, {name} != NULL"))
    if kind_name == "status" and parameter.mode == "out":
        return Handling(name, f"status_or_null({name})")
    if kind_name == "status":
        return Handling(name, name, checks=[require_pointer(parameter, f"status_or_null({name})")])
    if parameter.is_array:
        return array_parameter(parameter, wide)
    if parameter.kind.handle and parameter.mode not in ("out", "inout"):
        return handle_parameter(parameter)
    if kind_name in ("c", "address") or parameter.mode == "maybe":
        return Handling(name, name)
    if parameter.kind.wide_type and not parameter.is_input:
        return widened_output(parameter, wide)
    if kind_name in ("string", "value", "callback") or not parameter.is_input:
        return Handling(name, name, checks=[require_pointer(parameter, name)])
    return Handling(name, name, checks=value_check(parameter, name))


def excuse_unused_datatypes(parameters: list[Parameter], handlings: dict[str, Handling]) -> None:
    """Programs pass the null datatype with an empty buffer, since MPICH lets them."""
    for buffer, count, datatype in zip(parameters, parameters[1:], parameters[2:]):
        if (buffer.kind_name.startswith("buffer") and count.kind_name == "count" and not count.is_array
                and datatype.kind_name == "datatype" and not datatype.is_array and "op" not in handlings):
            handling = handlings[datatype.name]
            unused = f"unlikely(!{datatype.name}) && {handling.received_as} == MPI_DATATYPE_NULL && {count.name} == 0"
            handling.lookups.insert(-1, f"if ({unused}) {datatype.name} = datatype_byte;")


def guarded(condition: str, statements: list[str]) -> list[str]:
    return [f"if ({condition}) {{", *statements, "}"] if condition and statements else statements


def is_first_errhandler(parameter: Parameter) -> bool:
    """The handler of an object that is made without a parent also gets the errors of making it."""
    return parameter.kind_name == "errhandler" and parameter.mode == "maybe"


def checking_order(parameter: Parameter) -> int:
    """What other checks and conditions depend on comes first."""
    if parameter.kind.handle in HANDLES_WITH_ERROR_HANDLERS or is_first_errhandler(parameter):
        return 0
    if parameter.kind_name == "root":
        return 1
    if parameter.kind_name.startswith("buffer"):
        return 4
    return 3 if parameter.is_array or parameter.kind_name == "op" else 2


def error_owner(function: Function) -> str:
    """The object whose handler gets the errors. Without an open file, those of files go to MPI_FILE_NULL's."""
    file = next((each.name for each in function.parameters if each.kind.handle == "file" and each.mode != "inout"),
                None)
    if file or "file_errors" in function.flags:
        return f"file_owner({file or 'NULL'})"
    owners = (each.name for each in function.parameters
              if checking_order(each) == 0 and each.mode in ("", "maybe", "free") and not each.is_array)
    return f"(struct object *){next(owners, 'NULL')}"


def public_name(function: Function) -> str:
    """A hook stands in for the MPI function that Fortran has called."""
    return function.prefix + function.name.removesuffix("_fortran")


def is_described(function: Function) -> bool:
    return "unlocked" not in function.flags and "minimal" not in function.flags


def described(function: Function) -> str:
    return f"described_{function.name}"


def name_in_messages(function: Function) -> str:
    return f"{described(function)}.name" if is_described(function) else f'"{public_name(function)}"'


def enter_slowly(function: Function, names: dict[str, str], *origin: str) -> list[str]:
    if not is_described(function):
        return [f"lock_enter_slowly({name_in_messages(function)});"]
    kinds = {each.kind_name for each in function.parameters}
    receives = "status" in kinds and bool(kinds & {"source", "message"})
    swap_status = [f"{names['status']} = hook_status({names['status']});"] if receives else []
    return [f"hook_enter({', '.join([*origin, *observed_arguments(function, names)])});", *swap_status]


def enter_or_divert(function: Function, handlings: dict[str, Handling]) -> list[str]:
    names = {name: handling.received_as for name, handling in handlings.items()}
    arguments = ", ".join(names.values())
    origin = f"&{described(function)}", "__builtin_return_address(0)"
    if "initializes" in function.flags and is_described(function):
        return enter_slowly(function, names, *origin)
    has_buffers = any(handling.places for handling in handlings.values())
    test = "enter_quickly_without_gpu()" if has_buffers else "lock_enter_quickly()"
    attempts, unobserved = [], [f"lock_enter_slowly({name_in_messages(function)});"]
    if "short" in function.flags and is_described(function):
        # Neither a tail call nor a cold one: reports find the call's name on the stack.
        placing_call = f"placing_{function.for_gpus().name}({', '.join([arguments, *origin])})"
        attempts = [f"if (gpu_is_possible()) return opaque({placing_call});"]
    elif has_buffers and is_described(function):
        unobserved.insert(0, "if (gpu_is_possible()) gpu_look();")
    if "concurrent" in function.flags:
        unobserved[:0] = [f"int outcome = {function.flags['concurrent']}({arguments});",
                          "if (outcome != DECLINED) return outcome;"]
    if not is_described(function):
        return guarded(f"unlikely(!{test})", unobserved)
    if not function.flags.keys() & {"short", "concurrent"}:
        return guarded(f"unlikely(!{test})", enter_slowly(function, names, *origin))
    # In memory, the arguments need no registers that the fast path would have to save.
    kept = list(names.values())[:ARGUMENTS_IN_REGISTERS]
    names = {name: f"kept_{received}" if received in kept else received for name, received in names.items()}
    observed = [*(f"__typeof__({name}) volatile kept_{name} = {name};" for name in kept),
                *enter_slowly(function, names, *origin), *(f"{name} = kept_{name};" for name in kept)]
    either = [*guarded("calls_are_observed()", observed), "else {", *unobserved, "}"]
    return guarded(f"unlikely(!{test})", [*attempts, *either])


def leave(function: Function) -> list[str]:
    if "initializes" in function.flags and is_described(function):
        return ["call_finish(MPI_SUCCESS);", "lock_release();"]
    if "raises" in function.flags:
        return ["lock_release();"]
    return [] if "unlocked" in function.flags else ["lock_leave();"]


def placed_call(function: Function, handlings: dict[str, Handling], call: str) -> list[str]:
    places = [line for each in function.parameters for line in guarded(each.condition, handlings[each.name].places)]
    places.insert(0, "struct datatype *placed UNUSED;")
    placed = re.sub(r"\bFORM_\w+", r"\g<0> | FORM_PLACED", call)
    if placed != call:
        return [*guarded("gpu_is_possible()", [*places, require(placed)]), "else " + require(call)]
    outcome = f"device_outcome({call})" if function.can_fail else f"({call}, device_take_failure())"
    return [*guarded("gpu_is_possible()", places), require(outcome)]


def checked_call(function: Function, handlings: dict[str, Handling], call: str, places: bool) -> list[str]:
    is_tool = "tool" in function.flags
    lines = ["int error = MPI_SUCCESS;", *[require("tools_check_initialized()")] * is_tool]
    for parameter in sorted(function.parameters, key=checking_order):
        handling = handlings[parameter.name]
        lines += guarded(parameter.condition, handling.lookups + handling.checks)
    if "unlocked" in function.flags:
        lines = [line.replace("object_find(", "object_find_unlocked(") for line in lines]
    if "raises" in function.flags:
        lines.append("call_finish(MPI_SUCCESS);")
    if places:
        lines += placed_call(function, handlings, call)
    else:
        lines.append(require(call) if function.can_fail else f"{call};")
    lines += [line for handling in handlings.values() for line in handling.results]
    lines += [*leave(function), "return error;"]
    if is_tool:
        lines += ["done:", *leave(function), "return tools_error(error);"]
    elif any("goto done" in line for line in lines):
        lines += ["done:", *([] if leave(function) else [f"lock_enter({name_in_messages(function)});"])]
        lines += [line for handling in handlings.values() for line in handling.on_failure]
        lines += [f"return error_raise({error_owner(function)}, error, {name_in_messages(function)});"]
    return lines


def indented(lines: list[str]) -> str:
    depth, text = 1, ""
    for line in lines:
        depth -= line == "}"
        text += "    " * (0 if line == "done:" else depth) + line + "\n"
        depth += line.endswith("{")
    return text


def handlings_of(function: Function) -> dict[str, Handling]:
    parameters = function.parameters
    handlings = {each.name: handling_of(each, parameters[i + 1:], function.wide) for i, each in enumerate(parameters)}
    excuse_unused_datatypes(parameters, handlings)
    return handlings


def placing_entry_point(function: Function) -> str:
    """The second entry point of a short function. Its last arguments tell what was called, and from where."""
    handlings = handlings_of(function)
    call = function.call({name: handling.passed_as for name, handling in handlings.items()})
    lines = [line for handling in handlings.values() for line in handling.variables]
    lines += enter_slowly(function, {name: each.received_as for name, each in handlings.items()}, "called", "caller")
    lines += checked_call(function, handlings, call, True)
    heading = prototype(function, "placing_", [handling.received_as for handling in handlings.values()])
    body = indented(lines).replace(name_in_messages(function), "called->name")
    more = "const struct function *called, const void *caller"
    return f"static NOINLINE {heading.removesuffix(')')}, {more})\n{{\n{body}}}\n\n"


def entry_point(function: Function) -> str:
    handlings = handlings_of(function)
    call = function.call({name: handling.passed_as for name, handling in handlings.items()})
    locked = "unlocked" not in function.flags
    has_buffers = any(handling.places for handling in handlings.values())
    received = [handling.received_as for handling in handlings.values()]
    lines = [line for handling in handlings.values() for line in handling.variables]
    lines += enter_or_divert(function, handlings) * locked
    if "returns" in function.flags:
        lines += [f"{function.flags['returns']} result = {call};", *leave(function), "return result;"]
    else:
        lines += checked_call(function, handlings, call, has_buffers and "short" not in function.flags)
    before = descriptor(function, described(function), public_name(function)) if is_described(function) else ""
    if "hook" in function.flags:
        heading = prototype(function, "tutti_", received)
        return f"{before}EXPORTED {heading};\n{heading}\n{{\n{indented(lines)}}}\n"
    heading = prototype(function, "P" + function.prefix, received)
    target = f"P{function.prefix}{function.name}"
    alias = f'{prototype(function, function.prefix)} __attribute__((weak, alias("{target}")));'
    # A persistent collective is set up once, so that entry point is compiled for size.
    cold = "COLD " * ("FORM_PERSISTENT" in function.arguments)
    text = f"{before}{cold}{heading}\n{{\n{indented(lines)}}}\n{cold}{alias}\n"
    is_first_user = "short" in function.flags and not (function.wide and function.widens_by_value)
    return placing_entry_point(function.for_gpus()) + text if is_first_user and before else text

"""Reads the chapters and the constants. api/README.md describes their format."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Iterator

from kinds import KINDS, Kind

HEADING = re.compile(r"(\w+) ([-=])> (\w+)(?:\((.*)\))?((?: \[[\w=,]+\])*)")
PARAMETER = re.compile(r"(\w+)(?::(?:(maybe|out|inout|new|free)\.)?(\w+)(?:\(([^)]*)\))?(?:\[(.*)\])?)?")


@dataclass(frozen=True)
class Parameter:
    name: str
    mode: str
    kind_name: str
    written_type: str = ""
    length: str | None = None
    condition: str = ""

    @property
    def kind(self) -> Kind:
        return KINDS[self.kind_name]

    @property
    def is_array(self) -> bool:
        return self.length is not None

    @property
    def is_input(self) -> bool:
        return self.mode in ("", "maybe")


@dataclass(frozen=True)
class Function:
    name: str
    callee: str
    arguments: str
    can_fail: bool
    flags: dict[str, str]
    parameters: list[Parameter] = field(default_factory=list)
    wide: bool = False

    @property
    def prefix(self) -> str:
        """Of its public name. The profiling name has a P before that."""
        return "MPIX_" if "extension" in self.flags else "MPI_"

    @property
    def widens_by_value(self) -> bool:
        """Whether its _c form could take the arguments of the other."""
        return all(each.is_input and not each.is_array for each in self.parameters if each.kind.wide_type)

    def for_gpus(self) -> "Function":
        """What stands for a short function in a process with GPUs. Where it can, one serves the _c form too."""
        function = replace(self, callee=self.flags["short"], can_fail=True) if self.flags["short"] else self
        return replace(function, name=self.name.removesuffix("_c"), wide=True) if self.widens_by_value else function

    def call(self, passed_as: dict[str, str]) -> str:
        """The call of its callee, with each parameter's name replaced by the expression that is passed for it."""
        words = re.split(r"(\w+)", self.arguments.replace("...", ", ".join(passed_as)))
        return f"{self.callee}({''.join(passed_as.get(word, word) for word in words)})"


@dataclass(frozen=True)
class Chapter:
    includes: list[str]
    functions: list[Function]


def meaningful_lines(path: Path) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(path.read_text().splitlines(), 1):
        if line.strip() and not line.lstrip().startswith("#"):
            yield number, line.rstrip()


def parse_parameters(line: str) -> Iterator[Parameter]:
    words, _, condition = line.partition(" | ")
    for word in words.split():
        match = PARAMETER.fullmatch(word)
        if not match or (match[3] or match[1]) not in KINDS:
            raise ValueError(f"{word} is not a parameter of a known kind")
        name, mode, kind, written_type, length = match.groups()
        yield Parameter(name, mode or "", kind or name, (written_type or "").replace("~", " "), length, condition)


def parse_heading(line: str) -> Function:
    match = HEADING.fullmatch(line)
    if not match:
        raise ValueError("expected NAME -> FUNCTION")
    flags = dict(re.findall(r"\[(\w+)=?([\w,]*)\]", match[5]))
    return Function(match[1], match[3], "..." if match[4] is None else match[4], match[2] == "-", flags)


def collective_forms(function: Function) -> Iterator[Function]:
    for name, more, arguments in (
        (function.name, "", "FORM_BLOCKING, NULL"),
        ("I" + function.name.lower(), "request:new.request", "FORM_NONBLOCKING, request"),
        (function.name + "_init", "info:maybe.info request:new.request", "FORM_PERSISTENT, request"),
    ):
        shared = function.arguments.replace("...", ", ".join(each.name for each in function.parameters))
        parameters = function.parameters + list(parse_parameters(more))
        flags = {flag: value for flag, value in function.flags.items() if flag != "short" or not more}
        yield replace(function, name=name, flags=flags, parameters=parameters, arguments=f"{shared}, {arguments}")


def all_forms(entry: Function) -> Iterator[Function]:
    for function in collective_forms(entry) if "collective" in entry.flags else [entry]:
        yield function
        if "no_c" not in function.flags and any(each.kind.wide_type for each in function.parameters):
            yield replace(function, name=function.name + "_c", wide=True)


def read_chapter(path: Path, abi: str) -> Chapter:
    includes: list[str] = []
    entries: list[Function] = []
    for number, line in meaningful_lines(path):
        try:
            if line.startswith("include "):
                includes.append(line.split()[1])
            elif line.startswith(" "):
                entries[-1].parameters.extend(parse_parameters(line))
            else:
                entries.append(parse_heading(line))
        except ValueError as error:
            raise SystemExit(f"{path}:{number}: {error}") from None
    present = [entry for entry in entries if abi in entry.flags.get("abi", abi).split(",")]
    return Chapter(includes, [function for entry in present for function in all_forms(entry)])


def read_constants(path: Path, abi: str) -> Iterator[tuple[str, str, str]]:
    """The name, type and value of each constant that is a macro in this ABI."""
    heading, *rows = (line.split() for _, line in meaningful_lines(path))
    column = heading.index(abi)
    return ((row[0], row[1], row[column]) for row in rows if row[column] not in ("-", "@"))

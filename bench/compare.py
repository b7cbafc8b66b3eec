#!/usr/bin/env python3
"""Builds the benchmark against each MPI, runs them in turns, and prints the median microseconds of each row."""

import argparse
import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean, median

import plot

USUAL_SUITES = ["messages", "collectives", "patterns", "structured", "windows", "threads", "crowded", "noisy", "twins",
                "start"]
SUITES_ON_ALL_CORES = ["collectives", "noisy", "twins", "hosts", "start"]
CROWDING = 4


@dataclass(frozen=True)
class Mpi:
    name: str
    mpicc: str
    mpiexec: str
    program: Path


def output_of(command: list[str]) -> str:
    try:
        return subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"compare.py: {error}")


def build(mpi: Mpi) -> None:
    sources = map(str, sorted(Path(__file__).parent.glob("*.c")))
    output_of([*shlex.split(mpi.mpicc), "-O2", "-w", "-pthread", *sources, "-ldl", "-o", str(mpi.program)])


@contextmanager
def other_work(suite: str, job: list[str]) -> Iterator[None]:
    """Runs what a suite shares the CPUs with: a busy loop on each, or a second copy of the job."""
    loops = [subprocess.Popen(["taskset", "-c", str(cpu), "sh", "-c", "while :; do :; done"])
             for cpu in os.sched_getaffinity(0) if suite == "noisy"]
    twin = subprocess.Popen(job, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL) if suite == "twins" else None
    try:
        yield
    finally:
        for loop in loops:
            loop.kill()
            loop.wait()
        if twin:
            twin.wait()


def run(mpi: Mpi, suite: str, cores: int, milliseconds: float) -> dict[str, float]:
    ranks = cores if suite in SUITES_ON_ALL_CORES else {"crowded": CROWDING * cores, "threads": 1}.get(suite, 2)
    job = [*shlex.split(mpi.mpiexec), "-n", str(ranks), str(mpi.program), suite, str(milliseconds)]
    start = time.perf_counter()
    with other_work(suite, job):
        output = output_of(job)
    if suite == "start":
        return {"start and finish": (time.perf_counter() - start) * 1e6}
    return {name: float(value) for name, value in (line.split("\t") for line in output.splitlines() if "\t" in line)}


def print_table(names: list[str], rows: dict[str, list[float]]) -> dict[str, float]:
    """With several MPIs, a row's ratio is the first one's time over the best of the others."""
    ratios = {row: times[0] / min(times[1:]) for row, times in rows.items() if times[1:]}
    heading = ["Microseconds", *names, *(["Ratio"] if ratios else [])]
    lines = [heading, ["---", *["--:"] * (len(heading) - 1)]]
    for row, times in rows.items():
        figures = [f"{each:.3g}" if each < 100 else f"{each:.0f}" for each in times]
        lines.append([row, *figures, *([f"{ratios[row]:.2f}"] if ratios else [])])
    for label, *cells in lines:
        print(f"| {label:28} | " + " | ".join(f"{cell:>9}" for cell in cells) + " |")
    if ratios:
        print(f"\nRatios: geometric mean {geometric_mean(ratios.values()):.2f}, worst {max(ratios.values()):.2f}.")
    print(flush=True)
    return ratios


def compare(mpis: list[Mpi], suite: str, options: argparse.Namespace) -> dict[str, float]:
    samples: dict[str, list[list[float]]] = defaultdict(lambda: [[] for _ in mpis])
    for _ in range(options.rounds):
        for index, mpi in enumerate(mpis):
            for row, value in run(mpi, suite, options.ranks, options.milliseconds).items():
                samples[row][index].append(value)
    medians = {row: [median(times) for times in each] for row, each in samples.items()}
    return print_table([mpi.name for mpi in mpis], medians)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mpi", nargs=3, action="append", required=True, metavar=("NAME", "MPICC", "MPIEXEC"),
                        help="an MPI and its commands, which may hold options; repeat it to compare")
    parser.add_argument("--rounds", type=int, default=3, help="turns for each MPI")
    parser.add_argument("--milliseconds", type=float, default=100, help="time for a row in each turn")
    parser.add_argument("--ranks", type=int, default=max(2, len(os.sched_getaffinity(0))),
                        help=f"ranks in {', '.join(SUITES_ON_ALL_CORES)}; crowded has {CROWDING} times as many")
    parser.add_argument("--plot", type=Path, help="an SVG file for the ratios")
    parser.add_argument("suites", nargs="*", default=USUAL_SUITES,
                        help=f"of {', '.join(USUAL_SUITES)}, hosts, remote, files, growth, spawn, sweep")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        mpis = [Mpi(name, mpicc, mpiexec, Path(folder, f"bench{index}"))
                for index, (name, mpicc, mpiexec) in enumerate(options.mpi)]
        for mpi in mpis:
            build(mpi)
        ratios = {row: ratio for suite in options.suites for row, ratio in compare(mpis, suite, options).items()}
    if options.plot:
        options.plot.write_text(plot.draw(f"Time of {mpis[0].name} over that of the fastest other MPI", ratios))


if __name__ == "__main__":
    main()

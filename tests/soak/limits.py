"""limits.py [RESOURCE:SETTING]...: raises a limit from nothing until the job runs. Each failure must name that limit.

Between two values that fail differently it tries further ones, so that each place that can fail does so in turn."""
import os
import re
import signal
import subprocess
import sys

from harness import (PATIENCE, SCRATCH, TOILER, Command, Failure, Job, clean_up, count, require, require_nothing_left,
                     run_cases, start_group, start_server, stop_server)

PAGE, MIB = 4096, 1 << 20
DISK = SCRATCH / "disk"
WORK = [TOILER, "rounds", 2, "names", "files"]
TCP = {"TUTTI_TRANSPORTS": "tcp", "TUTTI_INTERFACES": "lo"}
LOADER_REFUSES = "error while loading shared libraries|cannot allocate TLS|cannot be preloaded"
os.environ["MALLOC_TOP_PAD_"] = "0"  # The heap grows page by page, so more allocations meet the limit.
RAN, UNLOADED = "ran", "refused by the loader"


def launch(size, words, wrapper=(), launcher="mpiexec", **variables):
    return Job(size, [Command([*wrapper, launcher, "-n", size, *words], folder=DISK, **variables)])


def serve(limited, uri=SCRATCH / "uri"):
    server, address = start_server(limited, uri)
    if server.status() is not None:
        return Job(0, [server])
    job = launch(3, WORK, **address)
    job.await_end(PATIENCE)
    if server.status() is not None:
        return Job(0, [server])
    stop_server(server)
    return job


def on_remote_host(limited):
    """The remote command stays here, since a login would cost more than the job."""
    remote = SCRATCH / "remote"
    remote.write_text(f'#!/bin/sh\nshift\nexec {" ".join(limited)} sh -c "exec $*"\n')
    remote.chmod(0o755)
    return launch(3, ["-host", "h1,h2,h3", *WORK], TUTTI_REMOTE_COMMAND=remote, TUTTI_FAN_OUT=1)


def redirected(_):
    return Job(0, [Command(["sh", "-c", "exec mpiexec -n 2 head -c 50000 /dev/zero >copy"], folder=DISK)])


def without_memfd(_):
    old_kernel = TOILER.replace("toiler", "old_kernel")
    return launch(3, [TOILER, "rounds", 2], ["unshare", "--mount", "sh", "-c",
                                             f'mount --bind {DISK} /dev/shm && exec {old_kernel} "$@"', "sh"])


# Each starts a job, in which something runs behind the words that it is given.
PROCESSES = {
    "alone": lambda limited: Job(1, [Command([*limited, *WORK], folder=DISK)]),
    "ranks": lambda limited: launch(3, [*limited, *WORK]),
    "last-rank": lambda limited: Job(3, launch(2, [*WORK, ":", "-n", 1, *limited, *WORK]).members),
    "tcp": lambda limited: launch(3, [*limited, *WORK], **TCP),
    "spawn": lambda limited: launch(2, [*limited, TOILER, "rounds", 1, "spawns"]),
    "mpiexec": lambda limited: launch(3, WORK, limited),
    "agents": on_remote_host,
    "group": lambda limited: start_group(["head"] * 3, [*limited, TOILER, "rounds", 2], TUTTI_GROUP_TIMEOUT=10),
    "hydra": lambda limited: launch(3, [*limited, *WORK], launcher="mpiexec.mpich"),
    "server": serve,
}
WRITERS = {
    "mpi-io": lambda _: launch(3, WORK),
    "outfile": lambda _: Job(0, launch(2, ["-outfile-pattern", "%r", "head", "-c", 50000, "/dev/zero"]).members),
    "stdout": redirected,
    "uri": lambda _: serve([], DISK / "uri"),
    "dev-shm": without_memfd,
}


class Resource:
    def __init__(self, option, step, most, name, settings):
        self.option, self.step, self.most, self.name, self.settings = option, step, most, name, settings

    def run(self, setting, value):
        """The disk has one page more, which is taken: a size of 0 would mean no limit."""
        DISK.mkdir(exist_ok=True)
        size = (16 * MIB if self.option else value) + PAGE
        subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={size}", "none", DISK], check=True)
        try:
            (DISK / "ballast").write_text("x")
            job = self.settings[setting](["prlimit", f"--{self.option}={value}"] if self.option else [])
            job.await_end(PATIENCE)
            require_nothing_left()
            return job
        finally:
            subprocess.run(["umount", "--lazy", DISK], check=True)

    def least_to_start(self, setting):
        """Below this, the kernel or the loader refuses the program before any of Tutti has run."""
        launcher = ["mpiexec.mpich", "-n", 3] if setting == "hydra" else []  # It leaves descriptors open.
        program = {"mpiexec": "mpiexec", "agents": "mpiexec", "server": "tutti"}.get(setting, TOILER)
        low, high = int(self.option == "fsize"), self.most // self.step  # Messages go to a file too.
        while self.option in ("as", "nofile") and low < high:
            middle = (low + high) // 2
            trial = Command([*launcher, "prlimit", f"--{self.option}={middle * self.step}", program, "--version"])
            low, high = (low, middle) if trial.child.wait() == 0 else (middle + 1, high)
        clean_up()
        return low * self.step

    def has_crashed_loader(self, job, value):
        """glibc's loader crashes in the last pages before it has enough. Then a program that does nothing fails too."""
        if self.option != "as" or not job.says("rank .* was killed by signal 11"):
            return False
        return Command(["mpiexec", "-n", 1, "prlimit", f"--as={value}", TOILER, "--version"]).child.wait() != 0

    def outcome(self, setting, value):
        job = self.run(setting, value)
        if not job.failed():
            job.require_success()
            return RAN
        if self.option == "fsize" and job.failed()[0].status() == -signal.SIGXFSZ:
            return "the shell names this signal"
        if not job.says(self.name):
            is_unloaded = re.search(LOADER_REFUSES, job.failed()[0].errors()) or self.has_crashed_loader(job, value)
            require(is_unloaded, f"no message has: {self.name}")
            return UNLOADED
        message = min(filter(None, (each.errors() for each in job.members)))
        return re.sub(r"(pid|rank|allows|than|on) h?\d+", "", message)


RESOURCES = {
    "descriptors": Resource("nofile", 1, 512, "ulimit -H?n", PROCESSES),
    "memory": Resource("as", PAGE, 512 * MIB, "ulimit -v", PROCESSES),
    "file-size": Resource("fsize", PAGE, 512 * MIB, "ulimit -f", PROCESSES),
    "disk": Resource(None, PAGE, 32 * MIB, "No space left on device|is full", WRITERS),
}


def run_case(case, chance):
    name, setting = case.split(":")
    resource, outcomes = RESOURCES[name], {}

    def outcome_at(value):
        if value not in outcomes:
            try:
                outcomes[value] = resource.outcome(setting, value)
            except Failure as failure:
                raise Failure(f"with a limit of {value}: {failure}") from None
            verdict = outcomes[value] if outcomes[value] in (RAN, UNLOADED) else "named the limit"
            count("limits", f"{name}: {verdict}")
            clean_up()
        return outcomes[value]

    def explore(low, high):
        steps = (high - low) // resource.step
        if steps > 1 and (resource.step == 1 and high < 64 or outcome_at(low) != outcome_at(high)):
            middle = low + chance.randint(max(steps // 3, 1), steps - max(steps // 3, 1)) * resource.step
            outcome_at(middle)
            explore(low, middle)
            explore(middle, high)

    low, stride = resource.least_to_start(setting), resource.step
    while outcome_at(low) != RAN:
        require(low < resource.most, "the job has never run")
        explore(low, low + stride)
        low, stride = low + stride, 2 * stride
    for _ in set(outcomes.values()) - {RAN, UNLOADED}:
        count("limits", "different messages, summed over the sweeps")
    count("limits", "sweeps")


run_cases("limits", run_case, sys.argv[1:] or [f"{name}:{each}" for name in RESOURCES
                                               for each in RESOURCES[name].settings])

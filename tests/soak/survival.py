"""survival.py NUMBER...: each fault-tolerant job loses ranks, agents and hosts at random moments.

The deaths come in bursts, so that some meet a recovery, and the last may meet MPI_Finalize. The survivors must finish,
with the same agreements and no wrong byte."""
import os
import re
import signal
import sys
import time

from harness import (HOSTS, PATIENCE, SCRATCH, SLACK, Command, Failure, Job, count, holds_within, processes, require,
                     require_nothing_left, run_cases, shell, start_group, start_server, stop_server)

WORDS = [os.environ["PROGRAMS"] + "/outlaster", SCRATCH]
ENOUGH = SCRATCH / "enough"
SILENT_HOST = 40  # seconds until both sides of a cut have given up
LAYOUTS = {"one host": 5, "three hosts": 4, "tree": 5, "local group": 2, "spread group": 3}
LOSSES = {"rank": 60, "agent": 18, "host": 20, "silent host": 2}


class Trial:
    def __init__(self, chance):
        self.chance = chance
        self.layout = chance.choices(list(LAYOUTS), list(LAYOUTS.values()))[0]
        self.is_group = self.layout.endswith("group")
        hosts = ["head"] if self.layout in ("one host", "local group") else HOSTS
        share = chance.randint(3, 10) if len(hosts) == 1 else chance.randint(1, 3)
        self.places = [host for host in hosts for _ in range(share)]
        self.spared = chance.randrange(len(self.places))
        self.lost, self.unplugged, self.server = set(), [], None
        for path in [ENOUGH, *SCRATCH.glob("ready.*")]:
            path.unlink(missing_ok=True)
        if self.is_group:
            self.server, address = start_server() if len(hosts) > 1 else (None, {})
            self.job = start_group(self.places, WORDS, TUTTI_FAULT_TOLERANCE="true", **address)
        else:
            words = ["mpiexec", "--with-ft", "ulfm", "-host", ",".join(f"{host}:{share}" for host in hosts)]
            words += ["--set", "fan_out=1"] * (self.layout == "tree") + ["-n", len(self.places)]
            self.job = Job(len(self.places), [Command(words + WORDS)])

    def await_start(self, has_started):
        require(holds_within(PATIENCE, lambda: self.job.has_ended() or has_started(), 0.002), "a hang at the start")

    def find_rank(self, rank):
        marks = {f"PMI_RANK={rank}", f"TUTTI_GROUP_RANK={rank}"}
        return [each for each in processes("outlaster") if marks & set(each.words("environ"))]

    def draw_loss(self, only_ranks):
        """Its kind, its host, and the processes to kill."""
        rank = self.chance.choice([rank for rank in range(len(self.places)) if rank != self.spared])
        host, kind = self.places[rank], self.chance.choices(list(LOSSES), list(LOSSES.values()))[0]
        if only_ranks or kind == "rank" or host == self.places[self.spared] or (kind == "agent" and self.is_group):
            self.await_start(lambda: not only_ranks or rank in self.lost or self.find_rank(rank))
            self.lost.add(rank)
            return "rank", host, self.find_rank(rank)
        self.lost |= {rank for rank, place in enumerate(self.places) if place == host}
        nodes = [each for each in processes("mpiexec") if each.host() == host]
        if kind == "agent":
            return kind, host, self.chance.sample(nodes, min(len(nodes), 1))
        return kind, host, nodes + [each for each in processes("outlaster") if each.host() == host]

    def strike(self, phase):
        """The victims are looked up first, since that takes longer than a recovery."""
        losses = [self.draw_loss(phase == "start") for _ in range(self.chance.randint(1, 3))]
        if phase == "finalizing":
            ENOUGH.touch()
        for kind, host, victims in losses:
            time.sleep(0.03 * 10 ** self.chance.uniform(-3, 0))
            if kind == "silent host":
                shell("unplug", host)
                self.unplugged.append(host)
            else:
                for victim in victims:
                    victim.send(signal.SIGKILL)
            count("survival", f"lost {kind}s, or tried to")
        count("survival", f"bursts at {phase}")

    def judge(self):
        lines = [line.split() for each in self.job.members for line in each.out.read_text().splitlines()]
        digests = {int(rank): digest for _, rank, _, digest in lines if self.places[int(rank)] not in self.unplugged}
        survivors = set(range(len(self.places))) - self.lost
        require(survivors <= set(digests), f"the survivors {survivors - set(digests)} have not finished")
        require(len(set(digests.values())) == 1, f"the ranks have agreed on different things: {digests}")
        errors = "".join(each.errors() for each in self.job.members)
        require("SEED=" not in errors, "a check has failed")
        judged = [self.job.members[rank] for rank in survivors] if self.is_group else self.job.members
        require(all(each.status() == 0 for each in judged), "the survivors have finished, but the status is not 0")
        named = re.findall(r"^tutti: rank (\d+) ", errors, re.MULTILINE)
        require(self.unplugged or len(named) == len(set(named)), "a death was named twice")
        require(self.unplugged or set(map(int, named)) <= self.lost, "a survivor was named as dead")
        # A member of a group that is killed after MPI_Finalize is for its parent to report.
        unharmed = min(int(size) for _, _, size, _ in lines) if self.is_group else len(lines)
        require(unharmed == len(self.places) or errors, f"the deaths were not named, and these finished: {digests}")

    def run(self):
        if not self.is_group and self.chance.random() < 0.2:
            self.strike("start")
        self.await_start(lambda: all((SCRATCH / f"ready.{rank}").exists() or rank in self.lost
                                     for rank in range(len(self.places))))
        for phase in self.chance.choice([["work"], ["work", "work"], ["work", "finalizing"], ["finalizing"]]):
            time.sleep(self.chance.uniform(0, 0.1))
            self.strike(phase)
        ENOUGH.touch()
        self.job.await_end(2 * SLACK + SILENT_HOST * len(self.unplugged))
        self.judge()
        if self.server:
            stop_server(self.server)
        require_nothing_left(SLACK + SILENT_HOST * bool(self.unplugged))


def run_case(case, chance):
    trial = Trial(chance)
    try:
        trial.run()
    except Failure as failure:
        raise Failure(f"{trial.layout}, having lost {sorted(trial.lost)}: {failure}") from None
    finally:
        for host in trial.unplugged:
            shell("replug", host)
    count("survival", "jobs")
    count("survival", f"jobs in the layout '{trial.layout}'")


run_cases("survival", run_case, sys.argv[1:])

"""traffic.py NUMBER...: runs seeded MPI tests, which check each byte, on a crowded host and over slow and lossy links.

With END, a time of day in seconds, it starts no further job after that."""
import itertools
import os
import sys
import time

from harness import HOSTS, Command, Job, count, require, require_nothing_left, run_cases, shell

# With the most ranks that each can take. The first three are drawn more often.
TESTS = {"random_traffic": 12, "collectives": 12, "window_random": 8, "collectives_irregular": 8, "collective_order": 5,
         "window_contention": 4, "communicators": 5, "intercommunicators": 6, "partitioned": 3, "topologies": 7,
         "shm_collectives": 11, "wake_up": 8}
WEIGHTS = [4] * 3 + [1] * (len(TESTS) - 3)
HANG_SECONDS = 900


def run_test(test, ranks, wrapper, options, **variables):
    program = f"{os.environ['BUILD']}/tests/mpi/standard/{test}"
    job = Job(ranks, [Command([*wrapper, "mpiexec", *options, "-n", ranks, program], **variables)])
    job.await_end(HANG_SECONDS)
    require(not job.failed(), "the test has failed")
    require_nothing_left()


def crowded(test, chance):
    cpus = chance.sample(sorted(os.sched_getaffinity(0)), min(chance.randint(1, 2), len(os.sched_getaffinity(0))))
    settings = chance.choice([{}, {}, {"TUTTI_SPIN_TIME": 0}, {"TUTTI_KERNEL_COPY": 0}, {"TUTTI_CROWDED": "no"}])
    run_test(test, chance.randint(3, TESTS[test]), ["taskset", "-c", ",".join(map(str, cpus))], [], **settings)
    return "on a crowded host"


def on_bad_links(test, chance):
    """A token bucket makes a link slow, and its queue delays. netem would do both, but many kernels lack it."""
    hosts = HOSTS[:chance.randint(2, 3)]
    for host in hosts:
        shell("firewall", host, f"meta l4proto tcp numgen random mod 1000 < {chance.randint(1, 20)} drop")
        shell("tc", "qdisc", "replace", "dev", host, "root", "tbf", "rate", f"{chance.randint(20, 400)}mbit",
              "burst", "64k", "latency", f"{chance.randint(5, 100)}ms")
    options = ["-host", ",".join(hosts), "--map-by", chance.choice(["slot", "node"])]
    run_test(test, chance.randint(len(hosts), min(TESTS[test], 6)), [], options)
    return "over slow and lossy links"


def run_case(case, chance):
    test = chance.choices(list(TESTS), WEIGHTS)[0]
    count("traffic", "jobs " + (on_bad_links if int(case) % 2 else crowded)(test, chance))
    count("traffic", f"runs of {test}")


def until_end(cases):
    yield cases[0]
    yield from itertools.takewhile(lambda _: time.time() < float(os.environ.get("END", "inf")), cases[1:])


run_cases("traffic", run_case, until_end(sys.argv[1:]))

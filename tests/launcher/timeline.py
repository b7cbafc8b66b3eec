"""timeline.py FILE [ASSERTION...]: checks what must hold in every timeline of tests/launcher/programs/traced.c, and
then each assertion, which is in Python."""

import bisect
import collections
import json
import sys
from typing import Any

Event = dict[str, Any]

with open(sys.argv[1], encoding="utf-8") as file:
    events: list[Event] = json.load(file)["traceEvents"]
tracks: dict[tuple[int, int], list[Event]] = collections.defaultdict(list)
for event in sorted((each for each in events if "ts" in each), key=lambda each: float(each["ts"])):
    event["start"] = round(event["ts"] * 1000)
    if event["ph"] == "X":
        event["end"] = event["start"] + round(event["dur"] * 1000)
        track = tracks[event["pid"], event["tid"]]
        assert not track or track[-1]["end"] < event["start"], f"{track[-1]} overlaps {event}"
        track.append(event)
starts = {key: [each["start"] for each in track] for key, track in tracks.items()}


def call_around(half: Event) -> Event:
    key = half["pid"], half["tid"]
    call = tracks[key][bisect.bisect(starts[key], half["start"]) - 1]
    assert call["start"] < half["start"] < call["end"], f"{half} is in no call"
    return call


def calls(name: str, rank: int = 0) -> list[dict[str, Any]]:
    """Their arguments."""
    return [each["args"] for each in events if each["ph"] == "X" and each["name"] == name and each["pid"] == rank]


def names(kind: str) -> set[str]:
    return {each["args"]["name"] for each in events if each["name"] == f"{kind}_name"}


def extent(name: str) -> float:
    """The seconds between the first and the last end of such a call."""
    ends: list[int] = [each["end"] for each in events if each["name"] == name]
    return (max(ends) - min(ends)) / 1e9


flows, arrivals = ({each["id"]: each for each in events if each["ph"] == phase} for phase in "sf")
assert flows.keys() == arrivals.keys() and 2 * len(flows) == sum(each["ph"] in "sf" for each in events)
for number, departure in flows.items():
    arrival = arrivals[number]
    sent, received = call_around(departure)["args"], call_around(arrival)["args"]
    assert departure["start"] < arrival["start"], f"{arrival} is before {departure}"
    prefix = "recv_" if "recv_bytes" in received else ""
    assert sent.get("world_peer", sent["peer"]) == arrival["pid"], (sent, arrival)
    assert received.get(prefix + "world_peer", received[prefix + "peer"]) == departure["pid"], (received, departure)
    assert (sent["bytes"], sent["tag"], sent["comm"]) == (
        received[prefix + "bytes"], received[prefix + "tag"], received["comm"]), (sent, received)
for assertion in sys.argv[2:]:
    assert eval(assertion), assertion

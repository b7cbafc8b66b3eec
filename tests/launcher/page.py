"""page.py CHECK FILE: judges the figures in a page that mpiexec --report has written for programs/paged.c."""

import json
import re
import sys
from collections import Counter
from pathlib import Path

text = Path(sys.argv[2]).read_text(encoding="utf-8")
job = json.loads(re.search(r'id="data">(.*?)</script>', text, re.S)[1])
assert not re.search(r"\b(src|href)=|url\(|@import", text), "it loads something"
assert text.lower().count("<script") == text.lower().count("</script") == 2 and "<!--" not in text


def late():
    source = (Path(__file__).parent / "programs/paged.c").read_text().split("\n")
    marks = {f"paged.c:{number}": int(mark[1])
             for number, line in enumerate(source, 1) if (mark := re.search(r"/\* late: (\d)", line))}
    sites = {site["line"]: site for site in job["sites"]}
    assert len(marks) > 15 and any(site["sampled"] for site in job["sites"])
    for line, rank in marks.items():
        site = sites[line]
        assert site["late"] and site["late"][0][0] == rank, site
        assert 25e6 < site["lateTime"] <= site["time"], site


def duplicate():
    site = next(site for site in job["sites"] if site["call"] == "MPI_Wait")
    assert 2 in dict(site["late"]), site


def traffic():
    due = Counter({(0, 2): 3000, (1, 0): 20000, (3, 1): 40000})
    due.update({(one, other): 1 for one in range(4) for other in range(4) if one != other})
    due.update({(0, 1): 10, (2, 1): 10, (3, 1): 10})
    due.update({(one, 3): 30000 for one in range(3)})
    due.update({(2, 0): 100, (2, 3): 200})
    due.update({(one, other): 2 for one in range(4) for other in range(4) if abs(one - other) == 1})
    assert {(one, other): size for one, other, size, _ in job["flows"]} == due, job["flows"]
    assert [0, 2, 3001, 4] in job["flows"]
    assert job["sizes"][:3] == [[0, 10, 3, 3000], [1, 15, 1, 20000], [1, 16, 1, 40000]], job["sizes"]
    assert [2, 13, 4, 20000] in job["sizes"] and [2, 14, 12, 120000] in job["sizes"], job["sizes"]
    for _, time, in_mpi, *classes in job["ranks"]:
        assert 0 < in_mpi <= time and classes[3] > 0 and classes[4] > 0 and classes[5] == 0, job["ranks"]


def names():
    name = "</script><!--<img id=evil>\"'&amp;\\ é\\x0a\\xff@DATA@"
    assert job["programs"] == [["./<b>\\xff", "stencil", name]], job["programs"]
    assert name in [site["comm"] for site in job["sites"]]
    assert job["sites"][0]["file"].endswith("/<b>\\xff")


def empty():
    assert "status 3" in job["ending"] and not any(rank[1] for rank in job["ranks"]), job


globals()[sys.argv[1]]()

# Compares the findings for programs/window_conflicts.c with what it expects. It follows a lib.bash.

# Without lines, each call site makes findings of its own.
strip -o program "$PROGRAMS/window_conflicts"

# finds_conflicts SEED OPTION...
finds_conflicts() {
    SEED=$1 exits 0 mpiexec --check "${@:2}" -n 3 "$PWD/program"
    python3 -S - <<'END' || fail "SEED=$1 ${*:2}"
import re, sys
places = [re.search(r"(?:bytes|addresses) (\w+) to", line) or sys.exit(line) for line in open("err") if line[0] != " "]
rounds = [line.split() for line in open("out")]
def is_reported(start, kind):
    head = "tutti: mistake" if kind == "mistake" else "tutti:"
    return any(0 <= int(place[1], 0) - int(start) < 64 and place.string.startswith(head) for place in places)
wrong = [" ".join(row) for row in rounds if (row[0] != "none") != is_reported(row[2], row[0])]
sys.exit("\n".join(wrong) if wrong else sum(row[0] != "none" for row in rounds) < 5)
END
}

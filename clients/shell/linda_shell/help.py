"""What `help` says. Statements describe themselves; the topics are written here."""

from collections.abc import Iterable, Mapping

from linda_shell.grammar import InvalidStatement, Statement

TOPICS = {
    "templates": [
        ('("job", 1, ?n:int)', "Two actuals, and a formal that takes an int and binds n."),
        ("?x", "Any value, bound to x."),
        ("?int, ?, _", "Formals that bind nothing."),
        ('("job", ...)', "Any further fields, or none."),
        ('("job", n + 1)', "A bare name is a variable."),
        ("job(1, ?n)", 'The same as ("job", 1, ?n).'),
        ("Seen(...)", "Binds every field of an advertised class by its name."),
        ("1, 1.0, true", "Three different values: types are strict."),
    ],
    "guards": [
        ("where 0 < n <= top", "A Python expression over formals and variables."),
        ("where job.gb <= 24", "Keys of dicts and fields of records."),
        ('where like(s, "a/*")', "Also matches, len, abs, min, max, round, sqrt..."),
        ("where meta.seq > 100", "Also meta.time and meta.source."),
        ("where n > prev.n", "In watch: the event before. Also last, and now()."),
    ],
    "aggregates": [
        ("aggregate avg = mean(ms) within 60", "In watch: over the events of the last 60 s."),
        ("aggregate n = count(), top = max(ms)", "Several. Also sum(x) and min(x)."),
        ("by host", "Apart for each value of a formal."),
        ("where avg > 200", "The guard has the names, as do prev and last."),
    ],
    "patterns": [
        ("ask(?id), answer(?id)", "In watch: events that agree on id."),
        ("ask(?id), not answer(?id) within 60", "An ask with no answer in 60 s."),
        ("quote[3](?price)", "A window of three: quote[0].price, and so on."),
        ('quote(?p) as q @ "market"', "A part's name for the guard, and its space."),
    ],
    "outages": [
        ("spaces", "Which space has dead tuples, jobs, lag or waiters."),
        ("why", "Who waits, who holds, and deadlocks. Then: release ID."),
        ("dead", "What has failed for good, and the causes."),
        ("dead seq 17", "The whole traceback of one."),
        ('retry cause "OSError: …"', "Send back those of one cause. Tab lists the causes."),
        ("clear (...) state dead", "Discard the rest."),
    ],
    "variables": [
        ("x = x + 1", "Set a variable."),
        ('in("job", ?n)', "A match sets the variables that its formals name."),
        ("int i; float f", "From now on ?i means ?i:int, and ?f means ?f:float."),
        ("print x", "Show a value."),
    ],
}


def overview(statements: Mapping[str, Statement]) -> str:
    rows = [(statement.usage, statement.summary) for statement in statements.values()]
    rows += [("NAME = VALUE", "Set a variable."), ("TYPE NAME", "Give the formal ?NAME a type.")]
    more = ", ".join(f"help {topic}" for topic in ("STATEMENT", *TOPICS))
    return f"{_columns(rows)}\n\nA new line or ; ends a statement, and # begins a comment.\nMore: {more}"


def help_on(topic: str, statements: Mapping[str, Statement]) -> str:
    if topic in TOPICS:
        return _columns(TOPICS[topic])
    if topic not in statements:
        raise InvalidStatement(unknown(topic, [*statements, *TOPICS], "topic"))
    statement = statements[topic]
    clauses = statement.clauses.values()
    usage = " ".join([statement.usage, *(f"[{clause.usage}]" for clause in clauses)])
    options = _columns([(clause.usage, clause.summary) for clause in clauses])
    return "\n\n".join(filter(None, [f"{usage}\n{statement.summary}", options, f"Example: {statement.example}"]))


def unknown(word: str, known: Iterable[str], noun: str = "statement") -> str:
    from difflib import get_close_matches  # only a mistake pays for this import

    word = word[:40]
    nearest = get_close_matches(word, list(known), n=1)
    return f"there is no {noun} {word}; " + (f"did you mean {nearest[0]}?" if nearest else "`help` lists them")


def _columns(rows: list[tuple[str, str]]) -> str:
    width = max((len(left) for left, _ in rows), default=0)
    return "\n".join(f"  {left:<{width}}  {right}" for left, right in rows)

"""Soundness and precision, by running what is judged."""

import sys
from random import Random

import pytest

from tests.analysis.sharing.bench import FIRST_LINE, Case, Event


def handlers(text):
    return [line.replace(" // ", "\n") for line in text.strip().splitlines()]


HARMFUL = handlers("""
q.price += 1
def f(x: rows.pop()): pass // f.__annotations__
def f(x: rows): pass // f.__annotations__["x"].pop()
row = rows[0]; row.append(1)
first, *rest = rows; rest[0].clear()
for i, row in enumerate(rows): row[0] = i
[row.pop() for row in rows]
for key, side in book.items(): side += [1]
del book["bid"]
list(rows)[0].sort()
rows[:][0].reverse()
dict(book)["bid"].append(1)
copy.copy(q).tags.append(1)
(rows + [])[0].pop()
(rows * 2)[0].pop()
sum([rows], [])[0].pop()
max(rows, key=len).pop()
sorted(rows, key=grow)
list(map(lambda row: row.pop(), rows))
add = rows.append; add(1)
grow(same(rows))
prune([rows])
next(walk(rows)).pop()
def inner(): x.pop() // x = rows // inner()
def inner(x=rows): x.pop() // inner()
x = [] // def inner(): //     nonlocal x //     x = rows // inner() // x.pop()
x = y = [] // for _ in range(3): //     x.append(1) //     x = y //     y = rows
x = rows // try: //     1 / 0 //     x = [] // except Exception: //     pass // x.pop()
x = rows // if not rows: x = [] // x.pop()
x = [[1]] // lazy = (x.pop() for _ in "a") // x = rows // list(lazy)
box = []; alias = box; alias.append(rows); box[0].pop()
box = []; self.last = box; box.append(rows)
box = [0]; box[:] = rows; box[0].pop()
box = {}; box |= [("k", rows)]; box["k"].pop()
match rows: //     case [[*_] as row, *_]: row.pop()
(x := rows) and x.pop()
len = grow; len(rows)
a += 1
a[0][0] = 9
a.T[0] *= 2
a.reshape(4).fill(7)
np.asarray(a)[0] = 7
np.add(a, 1, out=a)
np.add(a, 1, a)
np.negative(a, out=(a,))
a.clip(1, 2, a)
a.astype(float, copy=False)[0] = 7
np.array([book])[0].clear()
self.last = a[1:]
self.last = lambda: rows
self.last = enumerate(rows[0])
self.last = [filter(None, book)]
self.last = book.keys()
self.last = (len(row) for row in rows)
self.last = (len(rows) for _ in "a")
self.last = walk(rows[0])
self.keep(rows[0])
kept.append(q)
global stash; stash = book
return rows[0]
return (row for row in rows)
greedy + rows
rows in greedy
greedy == rows
greedy[rows]
json.dumps(q, default=greedy)
locals()["rows"].pop()
eval("rows.pop()")
builtins.eval("rows.pop()")
python.eval("rows.pop()")
""")

HARMLESS = handlers("""
self.total += len(rows) + sum(sum(row) for row in rows)
self.total += q.price * len(q.tags)
print(f"{q.price:.2f} {rows!r}", "%s" % book, "{}".format(a), ", ".join(q.tags))
for i, (row, key) in enumerate(zip(rows, book)): self.total += i * row[0] + len(key)
rows = sorted(rows, key=len); rows.reverse(); rows.append([1])
mine = list(rows[0]); mine.sort(); self.last = mine
mine = dict(book); mine["mid"] = 1; del mine["bid"]
self.last = {key: max(side) for key, side in book.items()}
mine = copy.deepcopy(rows); mine[0].pop(); self.last = mine
self.total = size(rows) + depth(rows) + self.weigh(book) + len(same(rows))
self.last = [len(row) for row in walk(rows)]
self.last = list(enumerate(rows[0])), sorted(book.keys()), tuple(x for x in rows[0])
def longest(): return max(map(len, rows)) // return longest()
long = [] // for row in rows: //     if len(row) > self.limit: long.append(row) // return len(long)
if book.get("bid") and book["bid"][0] > self.limit: self.total += 1
self.last = max(rows, key=lambda row: row[0])[0]
return json.dumps(book), math.sqrt(rows[0][0])
self.total = float(a.mean() + np.linalg.norm(a[0]) + a.T.sum(axis=0)[0]) + a.shape[0]
b = a * 2; b += 1; np.sqrt(a, out=b); self.last = b
b = a.copy(); b[0] = 0; b.sort()
match rows: //     case [[x, *_], *_]: return x
""")


@pytest.mark.parametrize("body", HARMFUL)
def test_a_handler_that_changes_or_leaks_gets_a_copy(body):
    case = Case(body)
    assert case.declared().sharing == "copied"
    assert not case.shares()
    assert case.misbehaves()


@pytest.mark.parametrize("body", HARMLESS)
def test_a_handler_that_only_reads_shares(body):
    case = Case(body)
    assert case.shares(), case.declared()
    assert not case.misbehaves()


@pytest.mark.parametrize(
    ("body", "harmless"),
    [("self.last = a[0]", True), ("self.last = a.reshape(2, 2)[0]", False), ("a[None][0][0] = 7", False)],
)
def test_the_items_of_a_vector_are_scalars_but_those_of_its_views_may_not_be(body, harmless):
    case = Case(body)
    case.event = Event((*case.event[:-1], case.event[-1].flatten()))
    assert case.shares() == harmless != case.misbehaves()


def test_a_reason_names_the_line_and_the_deed():
    assert Case("row = rows[0]\nrow.append(1)").declared() == ("copied", f"line {FIRST_LINE + 1} calls append")


EXPRESSIONS = """
@[0]; @[-1]; @[:]; @["bid"]; @.tags; @.T; @.copy(); @.get("bid"); @.values(); @.items(); @.ravel(); list(@); tuple(@)
dict(@); sorted(@); reversed(@); next(iter(@)); max(@); len(@); sum(@); sum(@, []); [@]; (@, @); {"bid": @}; [*@]; {**@}
(@ + @); (@ * 2); (@ | @); (@ or @); (@ == @); (@ if rows else @); [e for e in @]; (e for e in @); zip(@, @)
enumerate(@); same(@); walk(@); map(same, @); filter(None, @); (lambda: @)(); (lambda e: e)(@); copy.copy(@)
copy.deepcopy(@); np.asarray(@); np.array(@); np.sum(@); np.where(True, @, @); str(@); (y := @); min(@, @)
"""
# A list that is extended by a lazy view of itself grows for ever, so `list` takes what extends one to its end first.
STATEMENTS = """
x = @; y = @; x = @; y = @; x, y = @; x, *y = @; x += list(@); y *= 2; @.append(@); @.pop(); @.clear()
@.extend(list(@)); @.update(@); @.sort(); @[0] = @; @[:] = @; del @[0]; self.last = @; grow(@); return @
print(@); np.add(@, 1, out=@)
"""
BLOCKS = ["for x in list(@):", "for _ in range(2):", "if len(@) > 1:", "try:", "def f():"]


def generated(random):
    def choose(forms):
        return random.choice(forms.strip().replace("\n", "; ").split("; "))

    def fill(form, depth):
        first, *rest = form.split("@")
        return first + "".join(expression(depth) + piece for piece in rest)

    def expression(depth):
        if depth and random.random() < 0.6:
            return fill(choose(EXPRESSIONS), depth - 1)
        return random.choice(["x", "y", "x", "y", "rows", "rows", "book", "q", "a", "[[1]]"])

    lines = ["x, y = [[1], [2]], [[3]]"]
    for _ in range(random.randint(1, 4)):
        statement = fill(choose(STATEMENTS), 2)
        block = fill(random.choice(BLOCKS), 1) if random.random() < 0.3 else "try:"
        lines += [block, *(["    nonlocal x, y"] if block == "def f():" else []), f"    {statement}"]
        lines += {"try:": ["except Exception: pass"], "def f():": ["f()"]}.get(block, [])
    return "\n".join(lines)


@pytest.mark.slow
@pytest.mark.parametrize("seed", [5, 10])
def test_no_generated_handler_that_shares_misbehaves(seed):
    random, shared, caught = Random(seed), 0, 0
    for _ in range(400):
        body = generated(random)
        try:
            case = Case(body)
        except SyntaxError:  # such as `:=` in a comprehension's iterable
            continue
        shares = case.shares()
        misbehaves = case.misbehaves()
        assert not (shares and misbehaves), body
        shared, caught = shared + shares, caught + misbehaves
    assert shared > 40 and caught > 40


@pytest.mark.skipif(sys.version_info < (3, 15), reason="needs Python 3.15's syntax")
@pytest.mark.parametrize(
    "body",
    [
        't"{rows}".values[0].pop()',
        "[*x for x in [[rows]]][0].clear()",
        '{**x for x in [{"k": rows}]}["k"].clear()',
    ],
)
def test_newer_syntax_hides_no_change(body):
    test_a_handler_that_changes_or_leaks_gets_a_copy(body)

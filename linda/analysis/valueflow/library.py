"""What the analysis knows of code that it does not read: the client, and a little of the standard library."""


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


STORES = _words("out out_many eval schedule")
PUBLISHES = _words("publish publish_many request")
MOVES = _words("collect copy_collect")
LISTENS = _words("subscribe on")
COUNTS = _words("count wait_empty")
HOLDS = _words("claim claims hold")
READS = _words("in_ rd inp rdp in_any rd_any in_many rd_many")
OPERATIONS = STORES | PUBLISHES | MOVES | COUNTS | HOLDS | READS | {"subscribe"}
TEMPLATE_OPTIONS = ("replace", "unless", "until")
EVERYDAY = _words("count eval collect request schedule")  # on an unknown object, these are most likely not ours
AMBIGUOUS = EVERYDAY | HOLDS | {"publish", "subscribe"}  # and these may well not be

WRITTEN = _words("formal template pattern selector siena call expr")
EXPORTS = WRITTEN | _words("connect embedded Sink on local independent ANY Record Client Space Transaction Claim")

SCALARS = _words("None bool int float str bytes Decimal UUID date datetime timedelta")
TYPES = {
    **{f"builtins.{name}": name for name in _words("bool int float str bytes list tuple dict set frozenset")},
    **{f"typing.{name}": name.lower() for name in _words("List Tuple Dict Set FrozenSet")},
    **{f"datetime.{name}": name for name in _words("date datetime timedelta")},
    "decimal.Decimal": "Decimal",
    "uuid.UUID": "UUID",
    "numpy.ndarray": "ndarray",
}
MODELS = _words("BaseModel BaseSettings SQLModel")  # these convert what they are given to their fields' types
ANY = _words("linda_client.ANY typing.Any builtins.object")
RESULTS = TYPES | {
    name: result
    for result, functions in {
        "int": "builtins.len builtins.ord os.getpid random.randint random.randrange time.time_ns math.floor math.ceil",
        "float": "time.time time.monotonic time.perf_counter random.random random.uniform random.gauss math.sqrt",
        "str": "builtins.repr builtins.input builtins.chr json.dumps secrets.token_hex socket.gethostname",
        "list": "builtins.sorted",
        "range": "builtins.range",
        "Logger": "logging.getLogger",
        "UUID": "uuid.uuid4",
        "date": "datetime.date.today",
        "datetime": "datetime.datetime.now",
        "ndarray": "numpy.array numpy.zeros numpy.ones numpy.arange",
    }.items()
    for name in functions.split()
}
# These give a collection of the items that they are given.
COLLECTORS = {f"builtins.{name}": name for name in _words("list tuple set frozenset")} | {
    "builtins.sorted": "list",
    "builtins.reversed": "iterator",
}
TEXT_COLLECTIONS = _words("sys.argv os.environ")
METHODS = {
    (owner, name): result
    for owner, result, methods in [
        ("str", "str", "strip lstrip rstrip lower upper title capitalize casefold replace format join zfill"),
        ("str", "str", "removeprefix removesuffix ljust rjust center"),
        ("str", "int", "count find rfind index rindex"),
        ("str", "bool", "startswith endswith isdigit isalpha isalnum isspace"),
        ("str", "bytes", "encode"),
        ("bytes", "str", "decode hex"),
        ("date", "str", "isoformat strftime"),
        ("datetime", "str", "isoformat strftime"),
        ("datetime", "float", "timestamp"),
        ("datetime", "date", "date"),
        ("timedelta", "float", "total_seconds"),
    ]
    for name in methods.split()
}
ATTRIBUTES = {
    **{("UUID", name): result for name, result in [("hex", "str"), ("int", "int"), ("bytes", "bytes")]},
    **{(owner, name): "int" for owner in ("date", "datetime") for name in ("year", "month", "day")},
}

# These call the function that they are given with the arguments that follow it.
FORWARDERS = _words("partial submit call to_thread run_in_executor start_soon call_soon call_later callback")
# These make tasks of the coroutines that they are given.
SPAWNERS = _words("create_task ensure_future gather")
# These give back what they are given.
TRANSPARENT = _words("enter_context enter_async_context closing aclosing wait_for local")
ADDERS = _words("append appendleft add insert setdefault put put_nowait")
MUTATORS = ADDERS | _words("extend update pop popleft popitem remove discard clear sort reverse set rotate write")

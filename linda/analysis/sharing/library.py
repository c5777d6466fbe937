"""What the functions and methods of Python and NumPy do with their arguments. One that is not here is unknown code."""

import math


def _named(module: str, names: str) -> set[str]:
    return {f"{module}.{name}" for name in names.split()}


def _taking(count: int, names: str, prefix: str = "") -> dict[str, int]:
    return {prefix + name: count for name in names.split()}


READERS = (
    _named("builtins", "len bool int float complex str repr ascii bytes hash id any all print isinstance callable")
    | _named("builtins", "ord chr bin hex oct")
    | _named("math", " ".join(set(dir(math)) - {"prod", "sumprod", "frexp", "modf", "floor", "ceil", "trunc"}))
    | _named("statistics", "fmean stdev pstdev")
    | {"json.dumps", "pprint.pformat", "pprint.pprint"}
)
"""They give a scalar."""

LOGGING = {name: f"logging.{name}" for name in ("debug", "info", "warning", "error", "exception", "critical", "log")}
WRITING = {name: f"linda_client.Space.{name}" for name in ("out", "out_many", "publish", "publish_many", "request")}
OUTLETS = {*LOGGING.values(), *WRITING.values()}
"""They print or encode what they are given by position."""

ARITHMETIC = (
    _named("builtins", "abs round pow format")
    | _named("math", "floor ceil trunc")
    | _named("statistics", "mean variance pvariance")
)
"""They give a new number or array, unless an argument is foreign."""

COPIERS = _named("builtins", "list tuple set frozenset reversed iter range") | {"collections.deque", "itertools.chain"}
DEEP_COPIERS = {"copy.deepcopy", "dataclasses.asdict", "dataclasses.astuple", "pickle.dumps", "builtins.type"}
CHOOSERS = _named("builtins", "min max") | {"statistics.median"}
MODELLED = _named("builtins", "sum sorted next enumerate zip map filter dict") | {"copy.copy"}
"""Each has a rule of its own."""

LAZY = _named("builtins", "iter reversed enumerate zip map filter") | {"itertools.chain"}
DICT_VIEWS = {"keys", "values", "items"}

# With each NumPy function goes how many arguments it may be given by position: a further one could be `out`.
REDUCTIONS = _taking(
    2, "sum prod mean std var min max amin amax argmin argmax any all median ptp count_nonzero nansum nanmean", "numpy."
) | _taking(2, "linalg.norm array_equal allclose dot percentile quantile", "numpy.")
NEW_ARRAYS = (
    _taking(1, "abs absolute sqrt square exp log log2 log10 sin cos tan floor ceil sign negative", "numpy.")
    | _taking(1, "isnan isfinite copy zeros_like ones_like empty_like nonzero unique", "numpy.")
    | _taking(2, "add subtract multiply divide power maximum minimum hypot matmul outer isclose", "numpy.")
    | _taking(2, "array zeros ones empty sort argsort cumsum cumprod concatenate stack", "numpy.")
    | _taking(1, "vstack hstack", "numpy.")
    | _taking(3, "where clip", "numpy.")
)
VIEWS = _taking(2, "asarray ascontiguousarray reshape ravel transpose squeeze flip real imag diff round", "numpy.")
NUMPY = REDUCTIONS | NEW_ARRAYS | VIEWS
NUMPY_OPTIONS = {"axis", "dtype", "keepdims", "ddof", "decimals", "order", "ord", "copy", "out"}

ARRAY_REDUCTIONS = _taking(1, "sum prod mean std var min max argmin argmax any all dot item tobytes")
ARRAY_COPIES = _taking(1, "astype flatten cumsum cumprod argsort tolist") | _taking(2, "clip")
ARRAY_VIEWS = _taking(32, "reshape ravel transpose squeeze swapaxes view") | _taking(1, "round")
ARRAY_METHODS = ARRAY_REDUCTIONS | ARRAY_COPIES | ARRAY_VIEWS
VIEW_ATTRIBUTES = {"T", "real", "imag", "flat"}
SCALAR_ATTRIBUTES = {"size", "ndim", "nbytes", "itemsize", "year", "month", "day", "hour", "minute", "second", "days"}

SCALAR_METHODS = {
    *("format", "join", "upper", "lower", "title", "strip", "lstrip", "rstrip", "replace", "startswith", "endswith"),
    *("encode", "decode", "find", "ljust", "rjust", "center", "zfill", "isoformat", "strftime", "total_seconds"),
}
SEARCHES = {"count", "index", "issubset", "issuperset", "isdisjoint"}
SET_ALGEBRA = {"union", "intersection", "difference", "symmetric_difference"}
ADDERS = {"append", "appendleft", "add", "insert", "setdefault"}
EXTENDERS = {"extend", "update"}
REMOVERS = {"pop", "popleft", "remove", "discard", "clear", "reverse", "sort", "fill"}

REFLECTION = {"locals", "vars", "globals", "eval", "exec", "breakpoint", "_getframe", "currentframe", "f_locals"}
"""They reach variables without naming them. But a method called `eval`, such as a space's, is not the builtin."""
EVAL = "builtins.eval"

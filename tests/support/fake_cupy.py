"""A stand-in for CuPy 14 on host memory, at least as strict as the real one.

It has only the functions and parameters listed here, each of which CuPy has too: look a name up in
CuPy before adding it. Its arrays do not mix with NumPy's, and reach the host only through `get`,
`item`, `tolist`, `float`, `int` or `bool`. Unlike CuPy, it also refuses NumPy's functions on its
arrays, positions out of bounds, and host arrays as values to assign.
"""

import operator
from types import ModuleType, SimpleNamespace

import numpy as np

STREAM = 0xC0FFEE

UNARY = "abs negative sqrt square exp expm1 log log2 log1p isfinite isnan isinf frexp rint sign"
UNARY += " tanh"
BINARY = "add subtract multiply divide maximum minimum fmax copysign ldexp matmul"
REDUCTIONS = {
    "sum": "axis dtype out keepdims",
    "mean": "axis dtype out keepdims",
    **dict.fromkeys(("max", "min", "any", "all"), "axis out keepdims"),
}
METHODS = {
    **REDUCTIONS,
    "astype": "dtype order copy",
    "copy": "order",
    "ravel": "order",
    "cumsum": "axis dtype out",
}
FUNCTIONS = {
    **{name: f"a {parameters}" for name, parameters in REDUCTIONS.items()},
    **dict.fromkeys(UNARY.split(), "* out dtype"),
    **dict.fromkeys(BINARY.split(), "* out dtype"),
    **dict.fromkeys(("zeros", "ones"), "shape dtype order"),
    **dict.fromkeys(("zeros_like", "ones_like"), "a dtype"),
    **dict.fromkeys(("nanmin", "nanmax"), "a axis"),
    **dict.fromkeys(("nonzero", "flatnonzero"), "a"),
    **dict.fromkeys(("concatenate", "stack"), "tup axis"),
    **dict.fromkeys(("sort", "argsort"), "a axis"),
    "arange": "start stop step dtype",
    "clip": "a a_min a_max",
    "cumsum": "a axis dtype out",
    "ascontiguousarray": "a dtype",
    "take": "a indices axis out",
    "take_along_axis": "a indices axis",
    "searchsorted": "a v side",
    "where": "condition x y",
}
WAITING_FUNCTIONS = ("nonzero", "flatnonzero", "nanmin", "nanmax")
ARITHMETIC = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift"
OTHER_OPERATORS = "lt le gt ge eq ne neg abs invert"

meter = SimpleNamespace(
    waits=0, bytes_to_host=0, bytes_to_device=0, free=80 << 30, largest_array=None
)
"""What the host has waited for and fetched, and the bytes past which an allocation fails."""


class OutOfMemoryError(MemoryError):
    pass


class ndarray:
    __array_ufunc__ = None
    __hash__ = None

    def __init__(self, memory):
        memory = np.asarray(memory)
        if memory.dtype.kind not in "biufc" or memory.dtype == np.longdouble:
            raise ValueError(f"Unsupported dtype {memory.dtype}")
        if not memory.dtype.isnative:
            raise ValueError("The device has one byte order.")
        if meter.largest_array is not None and memory.nbytes > meter.largest_array:
            raise OutOfMemoryError(f"Out of memory allocating {memory.nbytes:,} bytes")
        self._memory = memory

    def __getattr__(self, name):
        if name in ("shape", "dtype", "ndim", "size", "nbytes", "itemsize", "strides"):
            return getattr(self._memory, name)
        raise AttributeError(f"The fake cupy.ndarray has no {name!r}.")

    @property
    def T(self):
        return ndarray(self._memory.T)

    @property
    def data(self):
        return SimpleNamespace(ptr=self._memory.ctypes.data)

    @property
    def device(self):
        return SimpleNamespace(id=0)

    def get(self, out=None):
        meter.waits += 1
        meter.bytes_to_host += self.nbytes
        if out is None:
            return self._memory.copy(order="C")
        out[...] = self._memory
        return out

    def set(self, arr, stream=None):
        if not (self._memory.flags.c_contiguous or self._memory.flags.f_contiguous):
            raise RuntimeError("Cannot set to non-contiguous array")
        meter.bytes_to_device += self.nbytes
        if not isinstance(arr, np.ndarray) or (arr.dtype, arr.shape) != (self.dtype, self.shape):
            raise TypeError("Only a NumPy array of the same type and shape can be set.")
        self._memory[...] = arr

    def sort(self, axis=-1):
        if not self._memory.flags.c_contiguous:
            raise NotImplementedError("Sorting non-contiguous array is not supported.")
        self._memory.sort(axis)

    def item(self):
        return self.get().item()

    def tolist(self):
        return self.get().tolist()

    def __float__(self):
        return float(self.get())

    def __int__(self):
        return int(self.get())

    def __bool__(self):
        return bool(self.get())

    def __len__(self):
        return len(self._memory)

    def __array__(self, *_, **__):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    def __array_function__(self, *_):
        return NotImplemented

    def __iter__(self):
        raise TypeError("Iterating would launch a kernel for each element.")

    def __getitem__(self, key):
        return ndarray(self._memory[_index(key)])

    def __setitem__(self, key, value):
        self._memory[_index(key)] = _operand(value)


def _index(key):
    parts = key if isinstance(key, tuple) else (key,)
    parts = tuple(part._memory if isinstance(part, ndarray) else part for part in parts)
    masks = sum(getattr(part, "dtype", None) == np.bool_ for part in parts)
    if masks > 1:
        raise IndexError("CuPy takes one boolean array in an index.")
    meter.waits += masks
    return parts


def _operand(value):
    if isinstance(value, ndarray):
        return value._memory
    if isinstance(value, np.ndarray | list | tuple | range):
        raise TypeError(f"Unsupported type {type(value)}")
    return value


def _argument(name, value):
    if name in ("shape", "axis"):
        return value
    if name == "tup":
        return [_operand(part) for part in value]
    return _operand(value)


def _strict(function, parameters, waits=False):
    """`function` on the fake's arrays, with the named parameters only; * is any positional."""
    names = parameters.split()

    def call(*arguments, **keywords):
        if set(keywords) - set(names) or ("*" not in names and len(arguments) > len(names)):
            raise TypeError(f"CuPy's {function.__name__} takes only: {parameters}")
        if "*" in names:
            plain = [_operand(value) for value in arguments]
        else:
            plain = [_argument(*named) for named in zip(names, arguments, strict=False)]
        out = keywords.get("out")
        if function is np.take and out is not None and out.dtype != arguments[0].dtype:
            raise TypeError("Output dtype mismatch")
        if function in (np.nonzero, np.flatnonzero) and plain[0].dtype == bool:
            assert plain[0].view(np.uint8).max(initial=0) < 2, "CuPy sums the bytes as they are"
        meter.waits += waits
        with np.errstate(all="ignore"):  # A GPU raises no floating-point warnings.
            result = function(*plain, **{key: _argument(key, v) for key, v in keywords.items()})
        if out is not None:
            return out
        return tuple(map(ndarray, result)) if isinstance(result, tuple) else ndarray(result)

    return call


def _reshape(self, *shape):
    return ndarray(self._memory.reshape(*shape))


def _swapped(function):
    return lambda left, right: function(right, left)


for _name, _parameters in METHODS.items():
    setattr(ndarray, _name, _strict(getattr(np.ndarray, _name), f"self {_parameters}"))
ndarray.reshape = _reshape
for _name in (ARITHMETIC + " " + OTHER_OPERATORS).split():
    setattr(ndarray, f"__{_name}__", _strict(getattr(operator, f"__{_name}__"), "*"))
for _name in ARITHMETIC.split():
    setattr(ndarray, f"__r{_name}__", _strict(_swapped(getattr(operator, f"__{_name}__")), "*"))
    setattr(ndarray, f"__i{_name}__", _strict(getattr(operator, f"__i{_name}__"), "*"))


def asarray(a, dtype=None):
    if isinstance(a, ndarray):
        return a if dtype is None else a.astype(dtype, copy=False)
    a = np.asarray(a, dtype)
    return ndarray(a.astype(a.dtype.newbyteorder("=")))


def empty(shape, dtype=float, order="C"):
    """Never zeros: a GPU's memory pool hands back whatever was there."""
    junk = np.nan if np.dtype(dtype).kind == "f" else np.int64(-1)
    if np.dtype(dtype) == bool:
        return ndarray(np.full(shape, junk, np.int8, order).view(bool))
    return ndarray(np.full(shape, junk, dtype, order))


class Scope(SimpleNamespace):
    def __enter__(self):
        return self

    def __exit__(self, *_):
        return None


def build(capability="90", cuda=13, driver=13):
    """A module to put in `sys.modules` as cupy: one built for `cuda`, on a driver for `driver`."""
    cupy = ModuleType("cupy")
    for name, parameters in FUNCTIONS.items():
        setattr(cupy, name, _strict(getattr(np, name), parameters, name in WAITING_FUNCTIONS))
    cupy.ndarray, cupy.asarray, cupy.empty = ndarray, asarray, empty
    cupy.cuda = SimpleNamespace(
        Device=lambda index: Scope(compute_capability=capability),
        Stream=lambda non_blocking: Scope(synchronize=lambda: None),
        get_current_stream=lambda: SimpleNamespace(ptr=STREAM, synchronize=lambda: None),
        alloc_pinned_memory=bytearray,
        memory=SimpleNamespace(OutOfMemoryError=OutOfMemoryError),
        driver=SimpleNamespace(get_build_version=lambda: 1000 * cuda),
        runtime=SimpleNamespace(
            driverGetVersion=lambda: 1000 * driver,
            getDevice=lambda: 0,
            getDeviceProperties=lambda index: {"name": b"Fake GPU"},
            memGetInfo=lambda: (meter.free, 80 << 30),
        ),
    )
    pool = SimpleNamespace(free_bytes=int, used_bytes=int, get_limit=int)
    cupy.get_default_memory_pool = lambda: pool
    return cupy

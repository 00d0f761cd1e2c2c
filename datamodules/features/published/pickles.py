"""Reading pickled dicts of arrays. No name in a pickle is imported, so none can run code."""

import pickle
from typing import IO, Any

import numpy as np


class _Described:
    """Stands for one of NumPy's objects, and only keeps what the pickle says of it."""

    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


_STAND_INS = {
    name: type(name, (_Described,), {})
    for name in ("_reconstruct", "_frombuffer", "ndarray", "dtype", "scalar", "encode")
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module in ("builtins", "__builtin__") and name == "bytes":
            return lambda: b""  # How the older protocols write an empty array's content
        if module.partition(".")[0] not in ("numpy", "_codecs") or name not in _STAND_INS:
            raise ValueError(f"its pickle asks for {module}.{name}, which could run code")
        return _STAND_INS[name]


def load_plain(stream: IO[bytes]) -> Any:
    """Dicts, plain values and arrays of numbers, from Python 2 or 3."""
    try:
        return _built(_Unpickler(stream, encoding="latin1").load())
    except (pickle.UnpicklingError, AttributeError, MemoryError, RecursionError) as error:
        raise ValueError(f"its pickle is damaged ({error})") from error


def _built(value: Any) -> Any:
    if isinstance(value, dict):
        return {_built(key): _shallow(item) for key, item in value.items()}
    value = _shallow(value)
    return _built(value) if isinstance(value, dict) else value


def _shallow(value: Any) -> Any:
    match type(value).__name__:
        case "scalar":
            return _array(value.arguments[1], value.arguments[0]).item()
        case "_frombuffer":
            content, kind, shape, order = value.arguments
            return _array(content, kind).reshape(shape, order=order)
        case "_reconstruct":
            _, shape, kind, is_fortran, content = value.state
            if isinstance(content, list):  # Objects: np.save wraps a dict in an array of one.
                return content[0] if shape == () else content
            return _array(content, kind).reshape(shape, order="F" if is_fortran else "C")
    return value


def _array(content: Any, kind: _Described) -> np.ndarray:
    content = content.arguments[0] if isinstance(content, _Described) else content
    raw = content.encode("latin1") if isinstance(content, str) else content
    # frombuffer refuses a dtype that holds objects.
    return np.frombuffer(raw, np.dtype(str(kind.arguments[0])).newbyteorder(kind.state[1]))

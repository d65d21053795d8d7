"""Functions that are written with a `Builder`, compiled when they are first called."""

import ctypes
import hashlib
import struct
import threading
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import llvmlite
import numpy as np
from llvmlite import binding, ir

from nullcline.backends.native.builder import POINTER, REAL, WHOLE, Builder, Memory, Value
from nullcline.cache import cached
from nullcline.progress import meanwhile

_ELEMENTS = {np.float64: REAL, np.int64: WHOLE, np.longlong: WHOLE, np.int32: ir.IntType(32)}
# In NumPy's binary interface, an array's header is followed by the address of its data, the number
# of its axes, and the address of its shape. Python would take ten times as long to fetch them.
_DATA, _SHAPE = object.__basicsize__ // 8, object.__basicsize__ // 8 + 2
_CALLABLE = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_char_p)
# LLVM's global context serves one thread at a time.
_LOCK = threading.Lock()


class Loaded(NamedTuple):
    """A function's address, which is valid for as long as the engine lives."""

    address: int
    engine: Any


_LOADED: dict[str, Loaded] = {}


class Routine:
    """A function of a `Builder` and of arrays, numbers and named tuples of them, as a decorator.

    It is called without the builder, with C-contiguous NumPy arrays, and releases the GIL. It is
    compiled anew for each number of `lanes` and each value of its other keywords.
    """

    def __init__(self, write: Callable[..., None]) -> None:
        self._write = write
        self._variants: dict[tuple[Any, ...], Any] = {}

    def __call__(self, *arguments: Any, lanes: int, **options: Any) -> None:
        words: list[int] = []
        kinds: list[Any] = []
        _pack(arguments, words, kinds)
        key = lanes, *options.items(), *kinds
        if key not in self._variants:
            self._variants[key] = self._compiled(arguments, lanes, options, repr(key))
        if self._variants[key](struct.pack(f"{len(words)}q", *words)):
            raise MemoryError

    def _compiled(
        self, arguments: tuple[Any, ...], lanes: int, options: dict[str, Any], variant: str
    ) -> Any:
        def write(code: Builder, packed: Value) -> None:
            words = Memory(code, packed.raw, WHOLE, (0,))
            given = _unpack(code, arguments, (words[index] for index in range(2**16)))
            self._write(code, *given, **options)

        name = f"{self._write.__module__}.{self._write.__name__} {variant}"
        return _CALLABLE(address_of(name, write, [POINTER], lanes))


def _pack(values: tuple[Any, ...], words: list[int], kinds: list[Any]) -> None:
    """Add each number's bits, and each array's address, to the words."""
    for value in values:
        if isinstance(value, np.ndarray):
            if not value.flags.c_contiguous:
                raise ValueError("A routine takes contiguous arrays alone.")
            words.append(id(value))
            kinds += value.dtype.type, value.ndim
        elif isinstance(value, tuple):
            _pack(value, words, kinds)
        elif isinstance(value, float):
            words += struct.unpack("q", struct.pack("d", value))
            kinds.append(float)
        else:
            words.append(value)
            kinds.append(int)


def _unpack(code: Builder, value: Any, words: Iterator[Value]) -> Any:
    """What stands for a value of this kind in the compiled code."""
    if isinstance(value, np.ndarray):
        header = code.memory(next(words), WHOLE, (_SHAPE + 1,))
        lengths = code.memory(header[_SHAPE], WHOLE, (value.ndim,))
        shape = [lengths[axis] for axis in range(value.ndim)]
        return code.memory(header[_DATA], _ELEMENTS[value.dtype.type], shape)
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)([_unpack(code, each, words) for each in value])
    return next(words).reinterpreted() if isinstance(value, float) else next(words)


def address_of(name: str, write: Callable[..., None], parameters: list[Any], lanes: int) -> int:
    """Of the function that `write` builds from its parameters; from the cache, if it is there."""

    @meanwhile("Compiling machine code, which is kept for later runs")
    def make() -> bytes:
        return _object_code(write, parameters, lanes)

    with _LOCK:
        if name not in _LOADED:
            place = f"{name} {Path(__file__).parent} {_processor()}"
            _LOADED[name] = _load(cached(place, _version(), make))
        return _LOADED[name].address


def compiled(write: Callable[..., None], parameters: list[Any], lanes: int) -> Loaded:
    """The same for a function that depends on a model, and so is not stored."""
    with _LOCK:
        return _load(_object_code(write, parameters, lanes))


def _load(code: bytes) -> Loaded:
    engine = binding.create_mcjit_compiler(binding.parse_assembly(""), _machine())
    engine.add_object_file(binding.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return Loaded(engine.get_function_address("routine"), engine)


def _object_code(write: Callable[..., None], parameters: list[Any], lanes: int) -> bytes:
    function = ir.Function(ir.Module(), ir.FunctionType(WHOLE, parameters), "routine")
    code = Builder(function, lanes)
    write(code, *(Value(code, each) for each in function.args))
    code.finish()
    module, machine = binding.parse_assembly(str(function.module)), _machine()
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    # The lanes are vectors already, and the loops are short. More would only compile for longer.
    tuning = binding.create_pipeline_tuning_options(speed_level=1)
    tuning.loop_vectorization = tuning.loop_unrolling = False
    passes = binding.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(module, passes)
    return bytes(machine.emit_object(module))


def _machine() -> Any:
    (name, features), target = _processor(), binding.Target.from_default_triple()
    return target.create_target_machine(name, features, opt=2, jit=True)


@cache
def _processor() -> tuple[str, str]:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    return binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten()


@cache
def _version() -> str:
    """Of all that shapes the machine code. Routines are therefore written in this folder alone."""
    sources = b"".join(each.read_bytes() for each in sorted(Path(__file__).parent.glob("*.py")))
    return f"{llvmlite.__version__} {hashlib.sha256(sources).hexdigest()}"

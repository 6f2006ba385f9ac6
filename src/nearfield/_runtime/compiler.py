"""The one place that calls Numba's compiler, and the owner of its options."""

import contextlib
import functools
import gc
import hashlib
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType, MethodType
from typing import Any, TypeAlias, TypeVar, cast

import numba
from numba.extending import overload, register_jitable

from nearfield._runtime import cache
from nearfield._runtime.internals import compiler_lock, private

Native: TypeAlias = Any
"""A value inside compiled code: a pointer, a vector of lanes, an array or a number."""

REAL_TYPES = numba.types.Boolean, numba.types.Integer, numba.types.Float
"""Numba's types of real numbers. Each has the name of its NumPy dtype."""

Kernel: TypeAlias = Callable[..., Any]
_Function = TypeVar("_Function", bound=Kernel)


def _if_known(**options: bool) -> dict[str, bool]:
    """Those of Numba's undocumented options that it still has. They only save time."""
    known = private("numba.core.registry:cpu_target.options")
    return {name: value for name, value in options.items() if hasattr(known, name)}


def _lean_pipeline() -> dict[str, Any]:
    """Numba optimises each function alone, and then again with the rest. Once takes a tenth less time.

    If a name here is gone, or no longer used, compiling only takes longer.
    """
    if not isinstance(usual := private("numba.core.compiler:Compiler"), type):
        return {}

    def compile_extra(self: Any, function: Any) -> Any:
        with contextlib.suppress(AttributeError, TypeError):
            library = self.state.targetctx.codegen().create_library(function.__qualname__)
            library.enable_object_caching()
            library._optimize_functions = lambda module: None
            self.state.library = library
        return usual.compile_extra(self, function)  # type: ignore[attr-defined]

    return {"pipeline_class": type("Lean", (usual,), {"compile_extra": compile_extra})}


# Kernels never allocate, so they go without Numba's reference counting (_nrt), which would cost a
# malloc per array argument and an atomic operation per view.
_OPTIONS = {"error_model": "numpy", **_if_known(_nrt=False, no_cfunc_wrapper=True), **_lean_pipeline()}

_FOR_USERS = {"error_model": "numpy", "fastmath": False, "forceinline": True}

_compiled: dict[str, Any] = {}
_by_entry: dict[Kernel, Any] = {}


def helper(function: _Function) -> _Function:
    """Let kernels call `function`; it is inlined into each."""
    return cast(_Function, register_jitable(forceinline=True, **_OPTIONS)(function))


def kernel(function: Kernel, arguments: tuple[Any, ...]) -> Kernel:
    """Compile `function` for Python to call. It releases the GIL.

    The result skips Numba's dispatch, so the caller must pass the dtypes and layouts in `arguments`.
    """
    compiled = _compile(function, arguments, nogil=True)
    _by_entry[compiled.entry_point] = compiled
    return cast(Kernel, compiled.entry_point)


def _address(compiled: Any) -> int:
    return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))


@functools.cache
def address_of(entry: Kernel) -> int:
    """Of a `kernel`, for another to call it."""
    with compiler_lock:
        return _address(_by_entry[entry])


def routine(function: Kernel, arguments: tuple[Any, ...]) -> int:
    """Compile `function` for kernels to call, and return its address."""
    return _address(_compile(function, arguments, **_if_known(no_cpython_wrapper=True)))


def user_kernel(function: Kernel) -> Kernel:
    """Compile a loop around a user's function, which may allocate and raise. It is not cached on disk."""
    return cast(Kernel, numba.njit(nogil=True)(function))


def implements(function: Kernel) -> Callable[[_Function], _Function]:
    """Numba's `overload`, for what users' compiled code calls. Their `fastmath` must not reach into it."""
    return overload(function, jit_options=_FOR_USERS, strict=False)


def inlined_dispatcher(function: Kernel) -> Any:
    """A function that users' compiled code can call, and pass on as an argument."""
    return numba.njit(**_FOR_USERS)(function)


def named(function: _Function, identity: str) -> _Function:
    """Cached code links by name, so each variant of a function needs its own."""
    function.__qualname__ += f"_{hashlib.sha256(identity.encode()).hexdigest()[:16]}"
    return function


def for_users(function: _Function) -> _Function:
    """Let such implementations call `function`."""
    return cast(_Function, register_jitable(**_FOR_USERS)(named(function, _name_of(function))))


def _identity(value: Any, within: tuple[int, ...] = ()) -> Any:
    """What decides the code that `value` gives: for a function, its name, its bytecode and all that it closes over."""
    value = getattr(value, "staged_from", value)
    if id(value) in within:
        return "itself"
    if isinstance(value, FunctionType):
        parts = [value.__code__, *(cell.cell_contents for cell in value.__closure__ or ()), value.__defaults__]
        return value.__module__, _identity(parts, (*within, id(value)))
    if isinstance(value, CodeType):
        return value.co_qualname, value.co_code, value.co_names, _identity(value.co_consts)
    if isinstance(value, functools.partial):
        return _identity([value.func, value.args, list(value.keywords.items())], within)
    if isinstance(value, MethodType):
        return _identity([value.__func__, value.__self__], within)
    if isinstance(value, frozenset):
        return sorted(map(repr, value))
    if isinstance(value, list | tuple):
        return [_identity(each, within) for each in value]
    if isinstance(value, type):
        return value.__module__, value.__qualname__
    if " at 0x" in repr(value):
        raise TypeError(f"compiled code cannot close over {value!r}, whose repr does not say what it is")
    return repr(value)


def _name_of(function: Kernel, arguments: tuple[Any, ...] = ()) -> str:
    digest = hashlib.sha256(repr(_identity([function, arguments])).encode()).hexdigest()
    return f"{function.__name__.strip('_')}_{digest[:16]}"


@contextlib.contextmanager
def _jit_enabled() -> Iterator[None]:
    """Suspend NUMBA_DISABLE_JIT: kernels are made of LLVM instructions, and cannot run as Python."""
    with contextlib.suppress(Exception):
        numba.config.reload_config()  # or else the compiler would, and a changed environment would undo the switch
    disabled, numba.config.DISABLE_JIT = numba.config.DISABLE_JIT, 0
    try:
        yield
    finally:
        numba.config.DISABLE_JIT = disabled


@contextlib.contextmanager
def _without_collecting() -> Iterator[None]:
    """The compiler makes so many objects that searching them for garbage would take a sixth of its time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def _compile(function: Kernel, arguments: tuple[Any, ...], **options: bool) -> Any:
    name = _name_of(function, arguments)
    with compiler_lock:
        if name not in _compiled:
            with _jit_enabled(), _without_collecting():
                compiled = cache.load(name)
                if compiled is None:
                    renamed = FunctionType(function.__code__, function.__globals__, name, None, function.__closure__)
                    renamed.__qualname__ = name
                    compiled = numba.njit([arguments], **_OPTIONS, **options)(renamed).overloads[arguments]
                    cache.save(name, compiled)
            _compiled[name] = compiled
        return _compiled[name]


def array_type(dtype: Any, dimensions: int = 2, *, writable: bool = False) -> Any:
    """Numba's type for an array of `dtype` with any strides."""
    return numba.types.Array(numba.from_dtype(dtype), dimensions, "A", readonly=not writable)


def pointer_type(dtype: Any) -> Any:
    """Numba's type for a pointer to `dtype`."""
    return numba.types.CPointer(numba.from_dtype(dtype))

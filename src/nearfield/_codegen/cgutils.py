"""Two conveniences for emitting LLVM code, on llvmlite's public API. Numba's own are in a private module."""

from typing import Any

from llvmlite import ir


def get_or_insert_function(module: Any, prototype: Any, name: str) -> Any:
    return module.globals[name] if name in module.globals else ir.Function(module, prototype, name)


def alloca_once(builder: Any, element: Any, size: int | None = None) -> Any:
    """Stack room, with its first element zeroed. It is made on entry, so that a loop does not grow the stack."""
    with builder.goto_entry_block():
        room = builder.alloca(element, size)
        builder.store(element(None), room)
    return room

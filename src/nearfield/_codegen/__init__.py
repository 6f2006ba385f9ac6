"""Emitting LLVM code from plain arithmetic: symbolic values, control flow, and the bridge to Numba."""

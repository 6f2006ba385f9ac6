"""Compilation, the disk cache, threads and options."""

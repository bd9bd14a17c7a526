"""Formulas, settings and plain data types. This package uses only NumPy and does no I/O."""

"""File formats: bytes in, plain data out."""

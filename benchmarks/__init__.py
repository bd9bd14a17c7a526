"""Timings of nunn beside other toolkits. See README.md in this directory."""

import os

# These can restrict OpenBLAS to kernels for an older processor, which would slow the peers down.
# They are kept only if nunn is restricted too.
if "NUNN_CPU_TARGET" not in os.environ:
    for _name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(_name, None)

"""The `opencl` back end, for GPUs. Importing `runtime` requires pyopencl."""

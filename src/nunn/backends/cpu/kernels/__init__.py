"""The kernels, as Python that emits LLVM IR (see `ir`). Only a cold start imports this package."""

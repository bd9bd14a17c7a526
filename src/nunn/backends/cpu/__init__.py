"""The CPU back end.

Python builds an operation table, and a precompiled interpreter executes it. `cost_model` selects
the kernels and the division among threads, `planner` expresses one training step as operations
(`program`), and the `kernels` run them for a whole epoch. They are compiled once for all networks.
"""

"""Runs and sweeps, from options to files. Nothing here prints."""

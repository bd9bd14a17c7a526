"""Eager PyTorch on its default accelerator."""

import torch

from benchmarks.peers import pytorch


class PeerBackend(pytorch.PeerBackend):
    device = str(torch.accelerator.current_accelerator(check_available=True) or "cpu")

"""PyTorch: eager autograd with a fused optimizer and the data resident, on a CPU or a GPU."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from benchmarks.peers.base import BasePeer
from nunn.backends.protocol import EpochPlan, TrainingSpec
from nunn.core.activations import NEGATIVE_SLOPE
from nunn.core.arrays import Array
from nunn.core.augmentation import FIELD_SIZE, Distortions, build_upsampling_matrix
from nunn.core.random import draw_normal

torch.set_flush_denormal(True)  # Momentum on blank pixels decays into slow denormal numbers.

ACTIVATIONS = {
    "sigmoid": torch.sigmoid_,
    "tanh": torch.tanh_,
    "relu": torch.relu_,
    "leaky_relu": lambda z: functional.leaky_relu_(z, NEGATIVE_SLOPE),
    "linear": lambda z: z,
}
# Enough to share each call's overhead; on a CPU, few enough to stay in the cache.
GATHER_SIZES = {"cpu": 128, "gpu": 65536}


class PeerBackend(BasePeer):
    device = "cpu"
    shares_elastic_fields = False  # Set to compare weights with nunn's; it costs time.

    def __init__(self, spec: TrainingSpec) -> None:
        super().__init__(spec)
        settings = self.settings
        self._inputs, self._targets = self._to_tensor(self.inputs), self._to_tensor(self.targets)
        self._weights = [self._to_parameter(layer.weights) for layer in spec.network.layers]
        self._biases = [self._to_parameter(layer.biases) for layer in spec.network.layers]
        groups: list[dict[str, Any]] = [{"params": self._weights + self._biases}]
        if settings.weight_decay:
            decayed = {"params": self._weights, "weight_decay": settings.weight_decay}
            groups = [decayed, {"params": self._biases}]
        if settings.optimizer == "adam":
            self._optimizer = torch.optim.AdamW(groups, weight_decay=0, fused=True)
        else:
            self._optimizer = torch.optim.SGD(groups, momentum=settings.momentum, fused=True)

    def train_epoch(self, plan: EpochPlan, prefetch: object = None) -> None:
        batch, order = self.spec.batch_size, self._to_tensor(plan.order)
        gather_size = GATHER_SIZES["cpu" if self.device == "cpu" else "gpu"]
        size = max(1, gather_size // batch) * batch
        distortion = plan.distortions and Distortion(plan.distortions, self)
        rates = iter(plan.steps[:, 0].tolist())
        for first in range(0, len(order), size):
            rows = order[first : first + size]
            inputs = self._inputs.index_select(0, rows)
            targets = self._targets.index_select(0, rows)
            if distortion:
                inputs = distortion(inputs, first)
            for x, target in zip(inputs.split(batch), targets.split(batch), strict=True):
                rate = next(rates)
                for group in self._optimizer.param_groups:
                    group["lr"] = rate
                self._compute_loss(x, target).backward()
                self._optimizer.step()
                for parameter in self._weights + self._biases:
                    parameter.grad = None
        self._biases[-1][0].item()  # Waits for a GPU.

    def get_parameters(self) -> Iterable[tuple[Array, Array]]:
        pairs = zip(self._weights, self._biases, strict=True)
        return [(weights.numpy(force=True), biases.numpy(force=True)) for weights, biases in pairs]

    def _compute_loss(self, x: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
        settings = self.settings
        for weights, biases in zip(self._weights[:-1], self._biases[:-1], strict=True):
            x = ACTIVATIONS[settings.activation](functional.linear(x, weights, biases))
            if settings.dropout:
                x = functional.dropout(x, settings.dropout)
        z = functional.linear(x, self._weights[-1], self._biases[-1])
        if settings.cost == "mse":
            outputs = ACTIVATIONS[settings.output_activation](z)
            return functional.mse_loss(outputs, target, reduction="sum") / (2 * len(z))
        if settings.output_activation == "softmax":
            return functional.cross_entropy(z, target)
        return functional.binary_cross_entropy_with_logits(z, target, reduction="sum") / len(z)

    def _to_tensor(self, array: Array) -> torch.Tensor:
        return torch.tensor(array, device=self.device)

    def _to_parameter(self, array: Array) -> torch.Tensor:
        return self._to_tensor(array).requires_grad_()


class Distortion:
    """Affine and elastic at once: one product makes the sampling grid from its coefficients."""

    def __init__(self, distortions: Distortions, peer: PeerBackend) -> None:
        height, width = self._shape = peer.spec.image_shape
        device, count = peer.device, len(distortions.affine)
        shape = self._distorted_shape = peer.spec.distorted_shape
        y, x = torch.meshgrid(*(torch.arange(float(size)) for size in shape), indexing="ij")
        upsampling = torch.kron(*(torch.tensor(build_upsampling_matrix(size)) for size in shape))
        basis = torch.stack([x, y, torch.ones_like(x)]).flatten(1)
        self._basis = torch.cat([basis, upsampling.T]).to(device)
        if peer.shares_elastic_fields:
            noise = draw_normal(distortions.elastic_key, np.arange(count), FIELD_SIZE)
            noise = torch.tensor(noise, device=device)
        else:
            noise = torch.randn(count, FIELD_SIZE, device=device)
        fields = distortions.elastic_std * noise.view(count, 2, -1)
        self._coefficients = torch.cat([torch.tensor(distortions.affine, device=device), fields], 2)
        # grid_sample coordinates run from -1 to 1 across the image.
        self._coefficients *= 2 / torch.tensor([[width - 1], [height - 1]], device=device)
        self._coefficients[:, :, 2] -= 1

    def __call__(self, images: torch.Tensor, first: int) -> torch.Tensor:
        coefficients = self._coefficients[first : first + len(images)]
        grid = (coefficients @ self._basis).view(-1, 2, *self._distorted_shape).permute(0, 2, 3, 1)
        planes = images.view(-1, 1, *self._shape)
        return functional.grid_sample(planes, grid, align_corners=True).flatten(1)

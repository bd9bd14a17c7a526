"""JAX on a GPU in float32: the scan is unrolled and runs as a CUDA graph, after the distortions."""

import os
from collections.abc import Callable
from typing import Any

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
os.environ.setdefault("XLA_FLAGS", "--xla_gpu_enable_command_buffer=+WHILE,+CONDITIONAL")

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.ndimage import map_coordinates

from benchmarks.peers import jax_scan
from nunn.backends.protocol import EpochPlan, TrainingSpec
from nunn.core.augmentation import KNOT_COUNT, build_upsampling_matrix
from nunn.core.optimizers import StepParameters

jax.config.update("jax_default_matmul_precision", "highest")  # The default is TF32.


class PeerBackend(jax_scan.PeerBackend):
    unroll_count = int(os.environ.get("JAX_UNROLL_COUNT", 4))

    def __init__(self, spec: TrainingSpec) -> None:
        super().__init__(spec)
        self._distort = jax.jit(self._distort_images)
        self._positions = jnp.arange(spec.epoch_size)

    def train_epoch(self, plan: EpochPlan, prefetch: Callable[[], object] | None = None) -> None:
        data, order = self._data, plan.order
        if distortions := plan.distortions:
            key = jax.random.key(distortions.elastic_key[0] // 2)
            data = self._distort(data, order, distortions.affine, distortions.elastic_std, key)
            order = self._positions
        self._state = self._epoch(self._state, data, order, plan.steps.astype("float32"))
        if prefetch:
            prefetch()
        jax.block_until_ready(self._state)

    def _distort_images(self, data: Any, order: Any, affine: Any, std: Any, key: Any) -> Any:
        height, width = shape = self.spec.distorted_shape
        y, x = np.mgrid[:height, :width].reshape(2, -1)
        basis = np.vstack([x, y, np.ones_like(x), np.kron(*map(build_upsampling_matrix, shape)).T])
        fields = std * jax.random.normal(key, (len(order), 2, KNOT_COUNT**2))
        grids = jnp.concatenate([affine, fields], 2) @ basis.astype(np.float32)
        resample = jax.vmap(lambda image, grid: map_coordinates(image, [grid[1], grid[0]], 1))
        return resample(data[0][order].reshape(-1, *self.spec.image_shape), grids), data[1][order]

    def _apply_update(self, state: Any, gradient: Any, step: StepParameters) -> Any:
        if self.settings.weight_decay:
            state = ([(step.decay_factor * w, b) for w, b in state[0]], *state[1:])
        return super()._apply_update(state, gradient, step)

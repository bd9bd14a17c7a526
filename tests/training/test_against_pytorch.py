"""Each training option, through the whole loop on the default back end, beside PyTorch."""

from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose

from nunn.core import augmentation
from nunn.core.augmentation import build_upsampling_matrix
from nunn.core.dataset import Samples
from nunn.core.random import draw_bits, draw_dropout_mask, draw_normal
from nunn.training.setup import ModelSpec
from nunn.training.trainer import Trainer

torch = pytest.importorskip("torch", reason="needs PyTorch")
F = torch.nn.functional
schedulers = torch.optim.lr_scheduler

COUNT, BATCH, EPOCHS, SHAPE = 45, 10, 3, (9, 12)
STEPS = 15  # Each epoch ends with a short batch.
RNG = np.random.default_rng(0)
PIXELS = RNG.integers(0, 256, (COUNT, 108), np.uint8) * (RNG.random((COUNT, 108)) < 0.3)
DATA = {
    "pixels": Samples(PIXELS, np.arange(COUNT) % 4, SHAPE),
    "table": Samples(RNG.standard_normal((COUNT, 7), np.float32), np.arange(COUNT) % 4, (7,)),
}
BASE_OPTIONS = {
    "hidden_layers": (20, 9),
    "activation": "tanh",
    "output_activation": "softmax",
    "cost": "cross_entropy",
    "learning_rate": 0.1,
    "momentum": 0,
    "batch": BATCH,
    "epochs": EPOCHS,
    "seed": 1,
}
ADAM = {"optimizer": "adam", "learning_rate": 0.01}
CASES = {
    "softmax, cross-entropy": {},
    "softmax, MSE": {"cost": "mse"},
    "momentum": {"momentum": 0.9},
    "Nesterov": {"optimizer": "nesterov", "momentum": 0.9},
    "SGD with L2": {"l2_penalty": 0.1, "momentum": 0.9},
    "Adam with L2": ADAM | {"l2_penalty": 0.1},
    "Adam": ADAM,
    "AdamW": ADAM | {"weight_decay": 0.5},
    "SGD with decay": {"weight_decay": 0.1},
    "step": {"schedule": "step"},
    "linear": {"schedule": "linear"},
    "cosine": {"schedule": "cosine"},
    "one cycle": {"schedule": "one_cycle"},
    "dropout": {"dropout": 0.4},
    "dropout, ReLU": {"dropout": 0.4, "activation": "relu"},
    "GELU": {"activation": "gelu", "dropout": 0.2},
    "SiLU": {"activation": "silu"},
    "label smoothing": {"label_smoothing": 0.2},
    "online": {"online": True, "batch": 1, "learning_rate": 0.01, "momentum": 0.5, "dropout": 0.2},
    "all at once": ADAM
    | {"weight_decay": 0.5, "schedule": "cosine", "dropout": 0.2, "label_smoothing": 0.1},
}
TORCH_ACTIVATIONS = {"tanh": torch.tanh, "relu": torch.relu, "gelu": F.gelu, "silu": F.silu}
SCHEDULERS = {
    "constant": lambda optimizer: schedulers.ConstantLR(optimizer, 1),
    "step": lambda optimizer: schedulers.StepLR(optimizer, STEPS // 3, 0.1),
    "linear": lambda optimizer: schedulers.LinearLR(optimizer, 1, 0, STEPS),
    "cosine": lambda optimizer: schedulers.CosineAnnealingLR(optimizer, STEPS),
    # PyTorch's cycle peaks and ends a step earlier, so it is given a step more for each.
    "one_cycle": lambda optimizer: schedulers.OneCycleLR(
        optimizer,
        max_lr=BASE_OPTIONS["learning_rate"],
        total_steps=STEPS + 1,
        pct_start=(0.15 * STEPS + 1) / (STEPS + 1),
        anneal_strategy="linear",
        cycle_momentum=False,
        div_factor=25,
        final_div_factor=1e12,
    ),
}


def create_torch_optimizer(weights, biases, settings):
    # PyTorch's SGD adds decay to the gradient. Without momentum that equals decoupled decay.
    groups = [
        {"params": weights, "weight_decay": settings.weight_decay + settings.l2_penalty},
        {"params": biases, "weight_decay": 0},
    ]
    if settings.optimizer == "adam":
        return torch.optim.Adam(
            groups, settings.learning_rate, decoupled_weight_decay=not settings.l2_penalty
        )
    return torch.optim.SGD(
        groups, settings.learning_rate, settings.momentum, nesterov=settings.optimizer == "nesterov"
    )


def compute_torch_loss(logits, classes, settings):
    if settings.cost == "mse":
        return ((logits.softmax(1) - F.one_hot(classes, 4)) ** 2).sum(1).mean() / 2
    return F.cross_entropy(logits, classes, label_smoothing=settings.label_smoothing)


def distort_with_torch(images, distortions):
    height, width = SHAPE
    y, x = np.mgrid[:height, :width]
    source = np.einsum("nak,khw->nahw", distortions.affine, [x, y, np.ones_like(x)])
    noise = draw_normal(distortions.elastic_key, np.arange(len(images)), augmentation.FIELD_SIZE)
    fields = distortions.elastic_std * noise.reshape(-1, 2, 5, 5)
    source += build_upsampling_matrix(height) @ fields @ build_upsampling_matrix(width).T
    grid = torch.tensor(source.transpose(0, 2, 3, 1) / [width - 1, height - 1] * 2 - 1)
    batch = torch.tensor(images.reshape(-1, 1, height, width), dtype=torch.float64)
    return F.grid_sample(batch, grid, align_corners=True).reshape(images.shape).numpy()


def train_with_torch(trainer, samples):
    """Return the parameters after training on nunn's orders, dropout masks and distortions."""
    settings, network = trainer.settings, trainer.initial_model.network
    parameters = [torch.tensor(a.astype(float), requires_grad=True) for a in network.parameters]
    weights, biases = parameters[::2], parameters[1::2]
    optimizer = create_torch_optimizer(weights, biases, settings)
    scheduler = SCHEDULERS[settings.schedule](optimizer)
    for plan in map(trainer.planner.create_plan, range(1, EPOCHS + 1)):
        inputs = samples.inputs[plan.order]
        if plan.distortions:
            inputs = distort_with_torch(inputs, plan.distortions).round()
        inputs = torch.tensor(inputs.astype(float) / (255 if samples is DATA["pixels"] else 1))
        classes = torch.tensor(samples.labels[plan.order]).long()
        for positions in torch.arange(COUNT).split(settings.batch):
            x = inputs[positions]
            for index in range(len(weights) - 1):
                x = TORCH_ACTIVATIONS[settings.activation](
                    F.linear(x, weights[index], biases[index])
                )
                if plan.dropout_keys:
                    bits = draw_bits(plan.dropout_keys[index], positions.numpy(), x.shape[1])
                    x = x * torch.tensor(bits / 2**32 >= settings.dropout) / (1 - settings.dropout)
            logits = F.linear(x, weights[-1], biases[-1])
            optimizer.zero_grad()
            compute_torch_loss(logits, classes[positions], settings).backward()
            optimizer.step()
            scheduler.step()
    return [parameter.detach().numpy() for parameter in parameters]


def assert_matches_pytorch(options, samples, tolerance):
    model = ModelSpec(BASE_OPTIONS | options).build_model(samples)
    trainer = Trainer(model, samples)
    results = trainer.run().network.parameters, train_with_torch(trainer, samples)
    for initial, actual, expected in zip(model.network.parameters, *results, strict=True):
        # Compare with the change: the weights are large enough to hide a wrong update.
        assert np.linalg.norm(actual - expected) < tolerance * np.linalg.norm(expected - initial)


@pytest.mark.parametrize("data", DATA)
@pytest.mark.parametrize("case", CASES)
def test_training_moves_the_weights_as_pytorch_does(case, data):
    assert_matches_pytorch(CASES[case], DATA[data], 2e-4)


def test_training_on_distorted_images_moves_them_as_pytorch_does():
    # A pixel that falls between two grey levels may be rounded the other way.
    assert_matches_pytorch({"augment": 1}, DATA["pixels"], 5e-3)


@pytest.mark.parametrize("strength", [0, 1, 4])
def test_distortion_samples_pixels_as_grid_sample_does(strength):
    distortions = augmentation.draw_distortions(COUNT, SHAPE, strength, np.random.default_rng(1))
    actual = augmentation.distort_images(PIXELS, SHAPE, distortions, np.arange(COUNT))
    assert_allclose(
        actual, distort_with_torch(PIXELS, distortions), atol=0.51
    )  # Rounding to uint8.
    assert np.array_equal(actual, PIXELS) == (strength == 0)


def test_the_elastic_field_is_the_catmull_rom_spline_through_its_knots():
    knots = np.array([0.3, -1, 2, 0.5, 1.5])
    padded, t = np.pad(knots, 1, "edge"), np.arange(4) / 4
    slopes = (padded[2:] - padded[:-2]) / 2
    expected = [
        (1 - t) ** 2 * ((1 + 2 * t) * left + t * left_slope)
        + t**2 * ((3 - 2 * t) * right + (t - 1) * right_slope)
        for (left, left_slope), (right, right_slope) in pairwise(zip(knots, slopes, strict=True))
    ]
    assert_allclose(build_upsampling_matrix(17) @ knots, [*np.ravel(expected), 1.5], atol=1e-6)


def test_dropout_has_the_statistics_of_pytorchs_own():
    trainer = Trainer(
        ModelSpec(BASE_OPTIONS | {"dropout": 0.3}).build_model(DATA["table"]), DATA["table"]
    )
    keys = [key for epoch in (1, 2) for key in trainer.planner.create_plan(epoch).dropout_keys]
    actual = np.stack([draw_dropout_mask(key, np.arange(2000), 50, 0.3) for key in keys])
    torch.manual_seed(0)
    expected = F.dropout(torch.ones(actual.shape), 0.3).numpy()
    assert_allclose(np.unique(actual), np.unique(expected), rtol=1e-6)
    # Products with other layers, epochs, samples and neurons expose any shared random numbers.
    for shift in [(0, 0, 0), (1, 0, 0), (2, 0, 0), (0, 1, 0), (0, 1, -1), (0, 1, 1), (0, 0, 1)]:
        moments = [np.mean(m * np.roll(m, shift, (0, 1, 2))) for m in (actual, expected)]
        assert moments[0] == pytest.approx(moments[1], abs=0.01)

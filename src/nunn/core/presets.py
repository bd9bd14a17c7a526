"""Named recipes, each chosen on a validation split of MNIST's training set."""

from typing import Any

AUTO_PRESET = "auto"  # See `core.auto_preset`.

SHARED_OPTIONS = {
    "activation": "relu",
    "output_activation": "softmax",
    "cost": "cross_entropy",
    "optimizer": "adam",
    "schedule": "one_cycle",
    "batch": 256,
    "weight_decay": 0.02,
    "label_smoothing": 0.05,
    "keep": "last",
}

# A preset sets these only for handwriting. On Fashion-MNIST each raises the validation error.
HANDWRITING_OPTIONS = ("downsample", "hard_mining")

PRESETS: dict[str, dict[str, Any]] = {
    "fast": {
        **SHARED_OPTIONS,
        "hidden_layers": (256, 128),
        "epochs": 8,
        "batch": 128,
        "learning_rate": 0.011,
        "weight_decay": 0.03,
        "augment": 0.7,
        "downsample": 2,
        "hard_mining": 0.5,
    },
    "accurate": {
        **SHARED_OPTIONS,
        "hidden_layers": (640, 320),
        "epochs": 36,
        "batch": 128,
        "learning_rate": 0.003,
        "label_smoothing": 0.15,
        "augment": 1.0,
        "hard_mining": 0.7,
    },
    "record": {
        **SHARED_OPTIONS,
        "hidden_layers": (1280, 640, 320),
        "epochs": 450,
        "learning_rate": 0.002,
        "label_smoothing": 0.15,
        "augment": 1.2,
        "hard_mining": 0.7,
    },
}

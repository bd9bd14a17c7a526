"""Trains a bundled network: python -m nunn.ocr.train MNIST MODEL.json [--verifier]"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

from nunn.core.dataset import Samples
from nunn.core.model import Model
from nunn.core.presets import SHARED_OPTIONS
from nunn.data import glyphs, load_dataset
from nunn.data.pictures.conversion import HANDWRITING
from nunn.errors import NunnError
from nunn.files import check_writable
from nunn.formats.model_file import save_model
from nunn.ocr.classification import IMAGE_SHAPE
from nunn.ocr.generated_marks import generate_marks
from nunn.ocr.generated_segments import generate_segments
from nunn.training.evaluation import evaluate_model
from nunn.training.setup import ModelSpec
from nunn.training.trainer import Trainer

GLYPH_COUNT, SEGMENT_COUNT, MARK_COUNT = 60_000, 170_000, 28_000
WEIGHT_DECIMALS = 2  # Unrounded weights would more than double the file's size.
OPTIONS = SHARED_OPTIONS | {
    "hidden_layers": (448, 320, 128),
    "learning_rate": 0.002,
    "weight_decay": 0.02,
    "label_smoothing": 0.02,
    "augment": 1.0,
    "batch": 128,
    "epochs": 100,
    "seed": 1,
    "threads": 1,
}
VERIFIER_OPTIONS = OPTIONS | {
    "hidden_layers": (384, 224, 96),
    "learning_rate": 0.003,
    "label_smoothing": 0.002,
    "augment": 0.65,
    "batch": 256,
    "epochs": 26,
}


def train_model(mnist: Samples, is_verifier: bool) -> Model:
    generated = glyphs.generate_glyphs(GLYPH_COUNT).train
    assert generated is not None
    samples = _concatenate_samples(replace(mnist, image_mode=HANDWRITING), generated)
    if is_verifier:
        samples = _concatenate_samples(samples, generate_segments(samples, SEGMENT_COUNT))
        samples = _concatenate_samples(samples, generate_marks(MARK_COUNT))
    spec = ModelSpec(VERIFIER_OPTIONS if is_verifier else OPTIONS)
    model = Trainer(spec.build_model(samples), samples).run()
    # Adding zero turns -0.0 into 0.0, which is shorter.
    network = model.network.map_parameters(lambda array: array.round(WEIGHT_DECIMALS) + 0)
    return model.replace_network(network)


def _concatenate_samples(first: Samples, second: Samples) -> Samples:
    inputs = np.concatenate([first.inputs, second.inputs])
    return replace(first, inputs=inputs, labels=np.concatenate([first.labels, second.labels]))


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mnist", type=Path)
    parser.add_argument("model", type=Path)
    parser.add_argument("--verifier", action="store_true", help="train the verifier")
    options = parser.parse_args(arguments)
    try:
        check_writable(options.model)
        mnist = load_dataset(options.mnist)
        if not (mnist.train and mnist.test and mnist.train.shape == IMAGE_SHAPE):
            raise NunnError(f"{options.mnist} is not MNIST; give the directory of its four files")
    except (NunnError, OSError) as error:
        parser.exit(1, f"Error: {error}\n")
    model = train_model(mnist.train, options.verifier)
    scores = evaluate_model(model, mnist.test)
    save_model(replace(model, test_scores=scores), options.model)
    print(f"Saved {options.model}. Test error: {scores.error_rate:.2%}")


if __name__ == "__main__":
    main()

"""Names a trial's directory after all that determines its result."""

import hashlib
import json
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from nunn.core import scaling
from nunn.core.dataset import Dataset, Table
from nunn.core.model import Model
from nunn.core.preprocessing import fit_preprocessor
from nunn.core.settings import OPTIONS, Settings
from nunn.data.fingerprint import compute_fingerprint
from nunn.errors import NunnError

VERSION_1_MARKER = "data.json"  # Only nunn 0.1 wrote this file into runs/.
# These are always hashed, in this order. Any other setting is hashed only if it differs from its
# default, so that adding an option renames no directory.
VERSION_1_SETTINGS = (
    *("hidden_layers", "activation", "output_activation", "cost", "online", "optimizer"),
    *("learning_rate", "momentum", "epochs", "batch", "init", "schedule", "weight_decay"),
    *("dropout", "label_smoothing", "augment", "validation", "patience", "keep", "seed"),
    *("threads", "backend", "device"),
)


def create_directory_name(settings: Settings, data_hash: str | None, base_hash: str | None) -> str:
    values = asdict(settings)
    hashed = {name: values.pop(name) for name in VERSION_1_SETTINGS}
    hashed |= {name: v for name, v in sorted(values.items()) if v != OPTIONS[name].default}
    digest = hashlib.sha256(json.dumps([hashed, data_hash, base_hash]).encode()).hexdigest()
    layers = "-".join(map(str, settings.hidden_layers[:5])) or "none"
    return f"{layers}_{settings.activation}_seed{settings.seed}_{digest[:10]}"


def hash_dataset(dataset: Dataset) -> str:
    parts = filter(None, (dataset.train, dataset.test))
    return json.dumps([(compute_fingerprint(p), p.shape, p.feature_names) for p in parts])


def hash_version_1_dataset(dataset: Dataset, base: Model | None) -> str | None:
    """nunn 0.1 hashed the inputs after uniform scaling. Return None for data that it refused."""
    parts, digest = list(filter(None, (dataset.train, dataset.test))), hashlib.sha256()
    preprocessor = base.preprocessor if base else None
    for samples in parts:
        if isinstance(samples.inputs, Table):
            columns: Any = samples.inputs.columns
            if not all(isinstance(c, np.ndarray) and c.dtype.kind in "biuf" for c in columns):
                return None
            samples = replace(samples, inputs=np.column_stack(columns).astype(np.float32))
        try:
            preprocessor = preprocessor or fit_preprocessor(
                samples, scaling.choose_scale(samples.inputs, is_image=len(samples.shape) > 1)
            )
            digest.update(preprocessor.transform_samples(samples).data)
        except NunnError:
            return None
        digest.update(json.dumps([samples.shape, samples.labels.tolist()]).encode())
    return digest.hexdigest()

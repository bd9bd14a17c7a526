"""Predictions for an uploaded file, as nunn-predict writes them."""

import os
import tempfile
from contextlib import closing
from pathlib import Path

from nunn.core.model import Model
from nunn.errors import NunnError
from nunn.experiments.prediction import PredictionWriter, iterate_inputs
from nunn.lab.serialization import Json


def predict_file(model: Model, name: str, data: bytes) -> Json:
    """Return the CSV text, and a message for each image that could not be read."""
    writer = PredictionWriter(model, has_probabilities=False)
    chunks: list[bytes] = []
    errors: list[str] = []
    with tempfile.TemporaryDirectory() as directory:

        def remove_directory(text: str) -> str:
            return text.replace(directory + os.sep, "")

        try:
            Path(directory, name).write_bytes(data)
            with closing(iterate_inputs([Path(directory, name)], model, (), None)) as batches:
                for batch in batches:
                    errors += map(remove_directory, batch.errors)
                    chunks += writer.format_batch(batch) if len(batch.samples) else ()
        except NunnError as error:
            raise NunnError(remove_directory(str(error))) from None
    if not writer.row_count:
        raise NunnError(errors[0] if errors else f"{name} has no samples")
    return {"csv": remove_directory(b"".join(chunks).decode(errors="replace")), "errors": errors}

"""The names that figures show for a network's inputs."""

from collections import Counter

from nunn.core.preprocessing import Preprocessor

MAX_NAME_LENGTH = 24


def get_feature_names(preprocessor: Preprocessor) -> tuple[str, ...]:
    return preprocessor.feature_names or tuple(f"x{i}" for i in range(preprocessor.feature_count))


def get_input_names(preprocessor: Preprocessor) -> list[str]:
    """Return a name per network input. A table column can be encoded as several inputs."""
    features = [truncate_name(name) for name in get_feature_names(preprocessor)]
    if not preprocessor.columns:
        return features
    encoder, bin_counts = preprocessor.table_encoder, Counter[int]()
    names = [features[column] for column in encoder.value_columns]
    for column in encoder.bin_columns:
        bin_counts[column] += 1
        names.append(f"{features[column]} (bin {bin_counts[column]})")
    for column, code in zip(encoder.category_columns, encoder.category_codes, strict=True):
        category = preprocessor.columns[column].categories[int(code)]
        names.append(f"{features[column]} = {truncate_name(category)}")
    names += [f"{features[column]} (missing)" for column in encoder.flag_columns]
    waves = zip(encoder.wave_columns, encoder.wave_periods, encoder.wave_phases, strict=True)
    return names + [
        f"{features[column]} ({'cos' if phase else 'sin'}, {days:g} d)"
        for column, days, phase in waves
    ]


def truncate_name(name: str, max_length: int = MAX_NAME_LENGTH) -> str:
    """Also replace control characters, which XML and DOT cannot hold."""
    name = name if len(name) <= max_length else name[: max_length - 1] + "…"
    return "".join(char if char.isprintable() else " " for char in name)

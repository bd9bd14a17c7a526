"""Reads Parquet files in batches."""

from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.parquet import ParquetFile

from nunn.formats.data_file import check_size, translate_format_errors
from nunn.formats.tables.cells import create_text_column
from nunn.formats.tables.matrix import allocate_matrix, convert_arrow_numbers, narrow_dtype
from nunn.formats.tables.reader import Rows, TableReader

BATCH_CELL_COUNT = 2**20


class ParquetReader(TableReader):
    is_typed = True

    def __init__(self, path: Path) -> None:
        with translate_format_errors(path, "Parquet file"), ParquetFile(path) as file:
            schema, row_count = file.schema_arrow, file.metadata.num_rows
        super().__init__(path, schema.names, len(schema))
        check_size(path, row_count * len(schema))
        self._types, self.estimated_row_count = schema.types, row_count
        self._nested = {index for index, type in enumerate(self._types) if pa.types.is_nested(type)}
        for index in sorted(self._nested):
            self.add_note(
                f"{self.format_column(index)} holds lists or structs, and counts as empty"
            )

    def read_batches(self, text_columns: Collection[int] = ()) -> Iterator[Rows]:
        numeric = [i for i, type in enumerate(self._types) if _is_numeric_type(type)]
        non_numeric = frozenset(range(self.column_count)).difference(numeric, self._nested)
        schema, line = pa.schema([(str(index), pa.float64()) for index in numeric]), 1
        batch_size = BATCH_CELL_COUNT // self.column_count + 1
        with (
            translate_format_errors(self.path, "Parquet file"),
            ParquetFile(self.path, buffer_size=2**16, pre_buffer=False) as file,
        ):
            for batch in file.iter_batches(batch_size, use_threads=False):
                numbers, texts = allocate_matrix(len(batch), self.column_count, np.float64), {}
                numbers[:, list(self._nested)] = np.nan
                if numeric:
                    columns = [batch.column(i).cast(pa.float64(), safe=False) for i in numeric]
                    numbers[:, numeric] = convert_arrow_numbers(
                        pa.RecordBatch.from_arrays(columns, schema=schema), numbers
                    )
                for index in non_numeric.union(text_columns) - self._nested:
                    column = pc.dictionary_encode(batch.column(index).cast(pa.string()), "encode")
                    values = [value or "" for value in column.dictionary.to_pylist()]
                    if pa.types.is_boolean(self._types[index]):
                        values = [value.title() for value in values]
                    texts[index] = create_text_column(np.from_dlpack(column.indices), values)
                yield Rows(narrow_dtype(numbers), texts, non_numeric, line + np.arange(len(batch)))
                line += len(batch)


def _is_numeric_type(type: pa.DataType) -> bool:
    is_number = pa.types.is_integer(type) or pa.types.is_floating(type) or pa.types.is_decimal(type)
    return bool(is_number or pa.types.is_boolean(type) or pa.types.is_null(type))

"""Table files: CSV and its variants, Parquet and spreadsheets."""

from pathlib import Path

from nunn.formats.data_file import open_data_file
from nunn.formats.tables.csv_layout import LayoutHints
from nunn.formats.tables.csv_reader import CsvReader
from nunn.formats.tables.reader import Rows, TableReader

__all__ = ["LayoutHints", "Rows", "TableReader", "open_table"]

WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def open_table(path: Path, hints: LayoutHints | None = None) -> TableReader:
    """Select the reader by the file's content."""
    hints = hints or LayoutHints()
    with open_data_file(path) as stream:
        signature = stream.read(4)
    if signature == b"PAR1":
        from nunn.formats.tables.parquet import ParquetReader

        return ParquetReader(path)
    if signature in WORKBOOK_SIGNATURES:
        from nunn.formats.tables.workbook import WorkbookReader

        return WorkbookReader(path, hints)
    return CsvReader(path, hints)

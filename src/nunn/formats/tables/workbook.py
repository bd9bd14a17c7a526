"""Reads a spreadsheet's largest sheet through the CSV reader, which finds the table in it."""

import csv
import io
import zipfile
from pathlib import Path
from typing import Any, TextIO

from nunn.errors import NunnError
from nunn.formats.data_file import check_compression_ratio, check_size, translate_format_errors
from nunn.formats.tables.csv_layout import LayoutHints
from nunn.formats.tables.csv_reader import CsvReader


class WorkbookReader(CsvReader):
    line_unit = "row"

    def __init__(self, path: Path, hints: LayoutHints) -> None:
        from python_calamine import CalamineWorkbook

        output = io.StringIO()
        with translate_format_errors(path, "workbook"):
            if zipfile.is_zipfile(path):
                with zipfile.ZipFile(path) as archive:
                    size = sum(member.file_size for member in archive.infolist())
                check_size(path, size)
                check_compression_ratio(path, size, path.stat().st_size)
            has_merged_cells = path.suffix.lower() != ".ods"  # calamine cannot read those of ODS.
            with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
                sheets = [
                    workbook.get_sheet_by_name(name, load_merged_cells=has_merged_cells)
                    for name in workbook.sheet_names
                ]
                if not (sheets := [sheet for sheet in sheets if sheet.height]):
                    raise NunnError(f"{path} has only empty sheets; save the table again")
                sheet = max(sheets, key=lambda sheet: sheet.height * sheet.width)
                rows = sheet.to_python(skip_empty_area=False)
        for (top, left), (bottom, right) in sheet.merged_cell_ranges or ():
            if left == right and bottom < len(rows) and left < len(rows[top]):
                for row in rows[top + 1 : bottom + 1]:  # One value that spans several samples.
                    row[left] = rows[top][left]
        csv.writer(output, lineterminator="\n").writerows(map(_format_cell, row) for row in rows)
        self._text = output.getvalue()
        super().__init__(path, hints)
        if len(sheets) > 1:
            self.add_note(f"read the largest of its {len(sheets)} sheets, {sheet.name!r}")

    def measure_size(self) -> int:
        return len(self._text)

    def open_text(self) -> TextIO:
        return io.StringIO(self._text, newline=None)


def _format_cell(value: Any) -> str:
    return repr(value).removesuffix(".0") if isinstance(value, float) else str(value)

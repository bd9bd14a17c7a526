"""A bounded breadth-first search for data files: the root may be a large home directory."""

import os
from collections import deque
from pathlib import Path
from typing import NamedTuple

from nunn.data.file_names import DATA_FILE_NAME, DataFile, contains_part_name, parse_file_name

MAX_DEPTH = 4
MAX_SEARCH_COST, OPEN_COST = 250_000, 50  # Listing one name costs 1.
SKIPPED_NAMES = {"__MACOSX", "__pycache__", "node_modules", "site-packages"}


class SearchResult(NamedTuple):
    files: list[DataFile]
    is_complete: bool


def is_skipped(name: str) -> bool:
    return name.startswith((".", "~$")) or name in SKIPPED_NAMES  # ~$ marks Excel's lock files.


def search_directory(directory: Path, recursive: bool) -> SearchResult:
    """Without `recursive`, return only the files of data sets whose root is `directory`."""
    files: list[DataFile] = []
    queue, visited, cost = deque([(directory, 0)]), set(), 0
    while queue:
        current, depth = queue.popleft()
        try:
            if (real_path := current.resolve()) in visited:
                continue
            visited.add(real_path)
            with os.scandir(current) as entries:
                for entry in entries:
                    if (cost := cost + 1) > MAX_SEARCH_COST:
                        return SearchResult(files, is_complete=False)
                    if is_skipped(entry.name):
                        continue
                    if Path(entry).is_dir() if entry.is_symlink() else entry.is_dir():
                        if depth < MAX_DEPTH and (recursive or contains_part_name(entry.name)):
                            queue.append((current / entry.name, depth + 1))
                            cost += OPEN_COST
                    elif DATA_FILE_NAME.search(entry.name) and entry.is_file():
                        cost += OPEN_COST if entry.name.lower().endswith(".npz") else 5
                        parsed = parse_file_name(current / entry.name)
                        files += [file for file in parsed if file.kind]
        except OSError:
            continue  # An unreadable directory.
    if not recursive:
        files = [file for file in files if file.root in (directory, *directory.parents)]
    return SearchResult(files, is_complete=True)

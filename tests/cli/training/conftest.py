from tests.commands import data_directory  # noqa: F401

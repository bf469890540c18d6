import pytest

from pathlearn import read_file


@pytest.fixture
def read_text(tmp_path):
    """Write ``content`` to a file, and read it with ``options``."""

    def read_content(content, name="data.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_file(tmp_path / name, **options)

    return read_content

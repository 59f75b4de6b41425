import pytest

from podium.core.errors import UsageError
from podium.storage.atomic_write import write_text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_rewritten_file_keeps_its_encoding_and_line_endings(tmp_path, encoding):
    (path := tmp_path / "f").write_bytes("# café\r\n".encode(encoding))
    write_text(path, "# café\na = 1\n", private=False)
    assert path.read_bytes() == "# café\r\na = 1\r\n".encode(encoding)


def test_text_that_the_encoding_cannot_hold_is_refused(tmp_path):
    (path := tmp_path / "f").write_bytes(b"# caf\xe9")
    with pytest.raises(UsageError, match="Save it as UTF-8"):
        write_text(path, "# 表", private=False)
    assert path.read_bytes() == b"# caf\xe9" and list(tmp_path.iterdir()) == [path]

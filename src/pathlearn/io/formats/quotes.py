"""Repair quotation marks that open a cell and never close it, which would swallow later rows."""

import re


def repair_stray_quotes(data: bytes, delimiter: str) -> bytes:
    """Make each stray mark an ordinary character of its cell. Every line keeps its number."""
    separator = delimiter.encode()
    escaped = re.escape(separator)
    opening_pattern = re.compile(rb'(?<![^\r\n%s])"' % escaped)
    body_pattern = re.compile(rb'(?:[^"]++|"")*+')
    cell_pattern = re.compile(rb"[^\r\n%s]*" % escaped)
    pieces, copied_end, position = [], 0, 0
    while opening := opening_pattern.search(data, position):
        body = body_pattern.match(data, opening.end())
        assert body is not None
        position = body.end() + 1
        if _is_stray(data, body, separator):
            cell = cell_pattern.match(data, opening.start())
            assert cell is not None
            pieces += [data[copied_end : cell.start()], b'"', cell[0].replace(b'"', b'""'), b'"']
            copied_end = position = cell.end()
    return b"".join([*pieces, data[copied_end:]]) if pieces else data


def _is_stray(data: bytes, body: re.Match[bytes], separator: bytes) -> bool:
    """A cell may have a line break, but it must then close properly and not contain a whole row."""
    if body.end() == len(data):
        return True
    lines = re.split(rb"\r\n?|\n", body[0], maxsplit=2)
    if len(lines) == 1:
        return False
    if data[body.end() + 1 : body.end() + 2] not in (b"", b"\r", b"\n", b" ", separator):
        return True
    line_start = max(
        data.rfind(mark, max(body.start() - 2**16, 0), body.start()) for mark in b"\r\n"
    )
    separator_count = data.count(separator, line_start + 1, body.start()) + lines[0].count(
        separator
    )
    return 0 < separator_count <= lines[1].count(separator)

"""Know some bytes of a log again without keeping them, since a state must hold no row."""

from zlib import crc32

Checksum = list[int]
"""How many bytes there are, and their CRC."""


def checksum(text: bytes) -> Checksum:
    return [len(text), crc32(text)]


def starts_with(text: bytes, start: Checksum) -> bool:
    return checksum(text[: start[0]]) == start


def checksums_of_starts(text: bytes) -> list[Checksum]:
    """Of its first 1, 2, 4 and so on lines, and of all of it, so that a shorter copy is known too.

    >>> [size for size, _ in checksums_of_starts(b"a\\nb\\nc\\nd\\ne")]
    [2, 4, 8, 9]
    """
    ends = [place + 1 for place, byte in enumerate(text) if byte == ord("\n")]
    sizes = {ends[(1 << power) - 1] for power in range(len(ends).bit_length())} | {len(text)}
    return [checksum(text[:size]) for size in sorted(sizes)]

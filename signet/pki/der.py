"""DER's framing (X.690 §8.1, §10.1): each element is a tag, a length and its content.

pyasn1 also takes BER's other ways to write a tag or a length, and is slow on a list of thousands
of elements, which anyone can send. So framing is checked here, one level at a time.
"""

import re

BOOLEAN_TRUE = b"\x01\x01\xff"
INTEGER, BIT_STRING, OCTET_STRING, OID, SEQUENCE, SET = 0x02, 0x03, 0x04, 0x06, 0x30, 0x31

_LONG_FORM = 0x80
_HAS_HIGH_TAG = 0x1F
# §8.1.2.4: a tag number from 31 up follows in base 128. We take at most 32 bits of it.
_HIGH_TAG = re.compile(
    rb"[\x1f-\x7f]|(?:[\x81-\xff][\x80-\xff]{0,2}|[\x81-\x8f][\x80-\xff]{3})[\x00-\x7f]"
)


def encode(tag: int, *parts: bytes) -> bytes:
    content = b"".join(parts)
    return bytes([tag]) + _length(len(content)) + content


def content_of(element: bytes, tag: int) -> bytes:
    """Raises `ValueError` unless this is exactly one element, with this tag."""
    start, end = _span(element, 0)
    if element[0] != tag or end != len(element):
        raise ValueError("another tag, or trailing bytes")
    return element[start:]


def members(element: bytes, tag: int = SEQUENCE) -> list[bytes]:
    """The elements inside this one, each whole. Their own content is not looked at."""
    content, found, start = content_of(element, tag), [], 0
    while start < len(content):
        _, end = _span(content, start)
        found.append(content[start:end])
        start = end
    return found


def set_members(element: bytes, tag: int = SET) -> list[bytes]:
    """§11.6: the members of a SET OF must be in ascending order."""
    if (found := members(element, tag)) != sorted(found):
        raise ValueError("a set is out of order")
    return found


def _span(data: bytes, at: int) -> tuple[int, int]:
    """Where the content of the element at this offset starts and ends."""
    if len(data) < at + 2:
        raise ValueError("an element is cut short")
    if data[at] & _HAS_HIGH_TAG != _HAS_HIGH_TAG:
        at += 1
    elif (number := _HIGH_TAG.match(data, at + 1)) and number.end() < len(data):
        at = number.end()
    else:
        raise ValueError("a tag is malformed")
    start, size = at + 1, data[at]
    if size >= _LONG_FORM:
        start += size - _LONG_FORM
        size = int.from_bytes(data[at + 1 : start])
    if start + size > len(data) or data[at:start] != _length(size):
        raise ValueError("a length is too large, or not in its shortest form")
    return start, start + size


def _length(size: int) -> bytes:
    if size < _LONG_FORM:
        return bytes([size])
    octets = size.to_bytes((size.bit_length() + 7) // 8)
    return bytes([_LONG_FORM + len(octets)]) + octets

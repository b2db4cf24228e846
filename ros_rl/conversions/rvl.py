"""A decoder of RVL, the run-length variable-length depth coding (Wilson, 2017) that compressedDepth carries."""

import numpy as np

from ros_rl.core.arrays import Array


def decode_rvl(stream: bytes, pixels: int) -> Array:
    """Decode an RVL stream to uint16 (pixels,). Raise ValueError if it does not hold exactly that many."""
    numbers = _decode_varints(stream[: 4 * pixels + 32])  # no image takes more, and decoding needs 50 times the bytes
    counts = numbers.tolist()
    present, is_difference = np.zeros(pixels, bool), np.zeros(len(numbers), bool)
    index = pixel = 0
    # Each run is: a count of empty pixels, a count of readings, and each reading's difference from the one before.
    while pixel < pixels:
        if index + 2 > len(counts):
            raise ValueError("the stream ends early")
        empty, readings = counts[index : index + 2]
        pixel, index = pixel + empty + readings, index + 2 + readings
        if pixel > pixels or index > len(counts) or not empty + readings:
            raise ValueError("a run does not fit the image")
        present[pixel - readings : pixel] = is_difference[index - readings : index] = True
    zigzag = numbers[is_difference]
    depth = np.zeros(pixels, np.uint16)
    depth[present] = np.cumsum((zigzag >> 1) ^ -(zigzag & 1)).astype(np.uint16)
    return depth


def _decode_varints(stream: bytes) -> Array:
    """Read nibbles from the top of each 32-bit word: a "more follows" bit, then three bits, lowest first."""
    octets = np.frombuffer(stream, np.uint8, len(stream) // 4 * 4).reshape(-1, 4)[:, ::-1].ravel()
    nibbles = np.column_stack([octets >> 4, octets & 15]).ravel()
    ends = np.flatnonzero(nibbles < 8)
    lengths = np.diff(ends, prepend=-1)
    longest = int(lengths.max(initial=0))
    if longest > 11:
        raise ValueError("a number has over 32 bits")
    numbers = np.zeros(len(ends), np.int64)
    for place in range(longest):
        reaching = np.flatnonzero(lengths > place)
        numbers[reaching] |= (nibbles[ends[reaching] - lengths[reaching] + 1 + place] & 7).astype(np.int64) << 3 * place
    return numbers

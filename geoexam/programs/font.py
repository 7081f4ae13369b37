"""Letters for marks, five pixels by seven. A font file would be drawn differently by each version of a library."""

from functools import cache

import numpy as np

# Each glyph is seven rows from the top, and each row two hex digits whose five bits run from the left.
_GLYPHS = {
    "A": "0e11111f111111", "B": "1e11111e11111e", "C": "0e11101010110e", "D": "1e11111111111e",
    "E": "1f10101e10101f", "F": "1f10101e101010", "G": "0e11101711110f", "H": "1111111f111111",
    "I": "0e04040404040e", "J": "0702020202120c", "K": "11121418141211", "L": "1010101010101f",
    "M": "111b1515111111", "N": "11191915131311", "O": "0e11111111110e", "P": "1e11111e101010",
    "Q": "0e11111115120d", "R": "1e11111e141211", "S": "0f10100e01011e", "T": "1f040404040404",
    "U": "1111111111110e", "V": "1111110a0a0404", "W": "11111115151b11", "X": "11110a040a1111",
    "Y": "11110a04040404", "Z": "1f01020408101f", "0": "0e11111111110e", "1": "040c040404040e",
    "2": "0e11010204081f", "3": "1e01010e01011e", "4": "02060a121f0202", "5": "1f101e0101110e",
    "6": "0608101e11110e", "7": "1f010204080808", "8": "0e11110e11110e", "9": "0e11110f01020c",
    "k": "10101214181412", "m": "00001a15151515", ".": "00000000000c0c", " ": "00000000000000",
}  # fmt: skip


@cache
def lettering(text: str, scale: int) -> np.ndarray:
    """Where the ink of a text is."""
    rows = [np.unpackbits(np.frombuffer(bytes.fromhex(_GLYPHS[one]), np.uint8)[:, None], axis=1)[:, 2:] for one in text]
    return np.hstack(rows)[:, 1:].astype(bool).repeat(scale, 0).repeat(scale, 1)

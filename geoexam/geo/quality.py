"""One quality code for each pixel, whatever the sensor."""

import numpy as np

CLEAR, SNOW, CLOUD, MURKY, NO_DATA = range(5)
"""`MURKY` is cloud shadow, thin cirrus, a cloud's fringe or a defective pixel. `CLOUD` and above hide the ground."""

_BY_SCL = np.full(256, MURKY, np.uint8)
_BY_SCL[[2, 4, 5, 6, 7]] = CLEAR
_BY_SCL[[8, 9]] = CLOUD
_BY_SCL[11] = SNOW
_BY_SCL[0] = NO_DATA
_FILL_PATCH_PX = 21


def from_scl(scl: np.ndarray) -> np.ndarray:
    """From Sentinel-2's scene classification. Indexing an array would first make eight bytes of each pixel."""
    codes = bytearray(np.ascontiguousarray(scl, np.uint8)).translate(_BY_SCL.tobytes())
    return np.frombuffer(codes, np.uint8).reshape(scl.shape)


def from_qa_pixel(qa: np.ndarray) -> np.ndarray:
    """From Landsat Collection 2's QA_PIXEL. Its "clear" bit is not trusted: shadows have it too."""
    bits = qa.astype(np.uint16)
    conditions = [(bits & 0b1 > 0) | (bits == 0), bits & 0b1000 > 0, bits & 0b10110 > 0, bits & 0b100000 > 0]
    return np.select(conditions, [NO_DATA, CLOUD, MURKY, SNOW], CLEAR).astype(np.uint8)


def from_pixel_qa(qa: np.ndarray) -> np.ndarray:
    """From the pixel_qa of Landsat Collection 1's Level 2."""
    bits = qa.astype(np.uint16)
    murky = (bits & 0b1000 > 0) | (bits >> 8 & 0b11 == 3)
    conditions = [(bits & 0b1 > 0) | (bits == 0), bits & 0b100000 > 0, murky, bits & 0b10000 > 0]
    return np.select(conditions, [NO_DATA, CLOUD, MURKY, SNOW], CLEAR).astype(np.uint8)


def from_bqa(qa: np.ndarray) -> np.ndarray:
    """From Landsat Collection 1's BQA, where each pair of bits is a confidence from 0 to 3."""
    bits = qa.astype(np.uint16)
    cloud, shadow, snow, cirrus = (bits >> first & 0b11 for first in (5, 7, 9, 11))
    murky = (bits & 0b10 > 0) | (cloud == 2) | (shadow == 3) | (cirrus == 3)
    conditions = [(bits & 0b1 > 0) | (bits == 0), bits & 0b10000 > 0, murky, snow == 3]
    return np.select(conditions, [NO_DATA, CLOUD, MURKY, SNOW], CLEAR).astype(np.uint8)


def from_bqa_precollection(qa: np.ndarray) -> np.ndarray:
    """From the BQA of Landsat 8 before Collection 1, which marks no shadows."""
    bits = qa.astype(np.uint16)
    snow, cirrus, cloud = (bits >> first & 0b11 for first in (10, 12, 14))
    murky = (bits & 0b110 > 0) | (cloud == 2) | (cirrus == 3)
    conditions = [(bits & 0b1 > 0) | (bits == 0), cloud == 3, murky, snow == 3]
    return np.select(conditions, [NO_DATA, CLOUD, MURKY, SNOW], CLEAR).astype(np.uint8)


def untagged_fill(values: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Patches of pure black, or of white in 8-bit imagery, which mosaics use for gaps without saying so."""
    if values.dtype == np.uint8:
        blank = (values.max(axis=0) <= 2) | (values.min(axis=0) >= 250)  # JPEG leaves fill a little off.
    elif values[0].all():
        return np.zeros(codes.shape, bool)
    else:
        blank = ~values.any(axis=0)
    if np.count_nonzero(blank & (codes != NO_DATA)) < _FILL_PATCH_PX**2:
        return np.zeros_like(blank)
    import cv2

    cores = cv2.erode(blank.view(np.uint8), np.ones((_FILL_PATCH_PX,) * 2, np.uint8)).view(bool)
    if not cores.any():
        return cores
    count, patches = cv2.connectedComponents(blank.view(np.uint8), connectivity=4)
    return np.bincount(patches[cores], minlength=count).astype(bool)[patches]

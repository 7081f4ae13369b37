"""A stand-in for Segment Anything that can outline the drawn town's plain roofs, and nothing else."""

import cv2
import numpy as np

from geoexam.builders.model_assisted import backends, model
from geoexam.builders.model_assisted.backends import WHOLE
from tests.support.town import ROOFS


class RoofSegmenter:
    device = "cpu"

    def __init__(self):
        self.encoded, self.batches = 0, []

    def encode(self, rgb):
        self.encoded += 1
        roofs = np.isin(rgb[..., 2], [colour[2] for colour in ROOFS.values()]) & (
            (rgb[..., 1] != rgb[..., 0] + 34) | (rgb[..., 1] != rgb[..., 2] + 54)  # Grass keeps these steps.
        )
        roofs = roofs.astype(np.uint8)
        deepest = cv2.resize(np.dstack([roofs, 1 - roofs]).astype(np.float32), (64, 64), interpolation=cv2.INTER_AREA)
        return [cv2.connectedComponents(roofs)[1][None], np.moveaxis(deepest, -1, 0)]

    def decode(self, features, prompts, part=WHOLE):
        self.batches.append(len(prompts))
        roofs, logits, scores = features[0][0], [], []
        for prompt in (prompts * len(roofs)).astype(int):
            x1, y1, x2, y2 = prompt if len(prompt) == 4 else (*prompt, *(prompt + 1))
            under = roofs[y1:y2, x1:x2]
            number = np.bincount(under[under > 0].astype(int), minlength=1).argmax()
            logits.append([np.where(part.of(roofs) == (number or -1), np.float32(9), np.float32(-9))])
            scores.append([0.95 if number else 0.1])
        return np.array(logits), np.array(scores)


def install(patch):
    fake = RoofSegmenter()
    model.loaded.cache_clear()
    patch.setattr(backends, "is_installed", lambda backend: True)
    patch.setattr(backends, "load", lambda weights, device: fake)
    return fake

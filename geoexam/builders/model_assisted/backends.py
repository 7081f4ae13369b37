"""The two ways of running Segment Anything, behind one interface. Torch is imported only when one is loaded."""

import re
from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any, NamedTuple, Protocol

import numpy as np
from PIL import Image

from geoexam.builders.model_assisted.weights import Weights
from geoexam.errors import InputError

INPUT_PX, CELLS = 1024, 64
"""Across the image that the model is given, and across its deepest feature map."""
EXTRAS = {"sam2": "sam", "segment-anything": "segment-anything"}
_MODULES = {
    "sam2": ("torch", "transformers", "huggingface_hub"),
    "segment-anything": ("torch", "torchvision", "segment_anything", "safetensors", "huggingface_hub"),
}
_MEAN, _DEVIATION = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])


class Crop(NamedTuple):
    """A square of an image, in cells."""

    left: int
    top: int
    side: int

    def of(self, level: Any) -> Any:
        """Of a feature map of any depth."""
        left, top, side = (value * level.shape[-1] // CELLS for value in self)
        return level[..., top : top + side, left : left + side]


WHOLE = Crop(0, 0, CELLS)


class Segmenter(Protocol):
    device: str

    def encode(self, rgb: np.ndarray) -> list[np.ndarray]:
        """The feature maps of a square image, each as channels, rows, columns. The last is the deepest."""

    def decode(
        self, features: Sequence[np.ndarray], prompts: np.ndarray, part: Crop = WHOLE
    ) -> tuple[np.ndarray, np.ndarray]:
        """Logits (prompts, masks, rows, columns) over a `part` of the image, and scores (prompts, masks).

        The work grows with the part's area, and an object seen from above needs little around it.
        `prompts` are all boxes (x1, y1, x2, y2) or all points (x, y), as shares of the image's side.
        A box gives one mask; a point, which may mean a part or the whole, gives three.
        """


def is_installed(backend: str) -> bool:
    return all(find_spec(module) for module in _MODULES[backend])


def load(weights: Weights, device: str) -> Segmenter:
    import torch

    chosen = choose_device(device, torch.cuda.device_count(), torch.backends.mps.is_available())
    try:
        return (Sam2 if weights.backend == "sam2" else SegmentAnything)(weights, chosen)
    except (ImportError, torch.OutOfMemoryError) as error:
        raise InputError(
            f"The {weights.backend} back end cannot start on {chosen}: {error}. "
            f"Install the extra `{EXTRAS[weights.backend]}` again, or change `device` under [sam]."
        ) from error
    except Exception as error:  # Each format's reader has errors of its own.
        raise InputError(
            f"{weights.file} does not hold weights for the {weights.backend} back end ({error!s:.200}). "
            "Correct `weights` or `backend` under [sam]."
        ) from error


def choose_device(wanted: str, cuda_devices: int, has_mps: bool) -> str:
    present = [*["cuda"][:cuda_devices], *["mps"][:has_mps], "cpu", *(f"cuda:{n}" for n in range(cuda_devices))]
    if wanted not in ("auto", *present):
        raise InputError(f"[sam] device = {wanted!r}, but torch finds only {', '.join(present)}. Name one, or 'auto'.")
    return present[0] if wanted == "auto" else wanted


def _tensor(values: np.ndarray, device: str) -> Any:
    """A batch of one, in single precision, since MPS has no double."""
    import torch

    return torch.from_numpy(np.ascontiguousarray(values, np.float32))[None].to(device)


def model_input(rgb: np.ndarray, device: str) -> Any:
    resized = np.asarray(Image.fromarray(rgb).resize((INPUT_PX, INPUT_PX), Image.Resampling.BILINEAR), np.float32)
    return _tensor(np.moveaxis((resized / 255 - _MEAN) / _DEVIATION, -1, 0), device)


class Sam2:
    """SAM 2.1 through transformers. Its processor is not used, since that needs torchvision."""

    def __init__(self, weights: Weights, device: str) -> None:
        import torch
        from transformers import Sam2Model
        from transformers.utils import logging

        verbosity, shows_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
        logging.disable_progress_bar()
        logging.set_verbosity_error()  # The published weights also hold the video model, which it would list.
        try:
            model, report = Sam2Model.from_pretrained(
                weights.file.parent, dtype=torch.float32, output_loading_info=True
            )
        finally:
            logging.set_verbosity(verbosity)
            if shows_bars:
                logging.enable_progress_bar()
        if report["missing_keys"]:  # They would be left random.
            raise ValueError(f"{len(report['missing_keys'])} tensors are missing")
        self.model, self.device = model.to(device).eval().requires_grad_(False), device
        self._positions = self.model.get_image_wide_positional_embeddings()

    def encode(self, rgb: np.ndarray) -> list[np.ndarray]:
        return [level[0].cpu().numpy() for level in self.model.get_image_embeddings(model_input(rgb, self.device))]

    def decode(
        self, features: Sequence[np.ndarray], prompts: np.ndarray, part: Crop = WHOLE
    ) -> tuple[np.ndarray, np.ndarray]:
        places, are_points = _tensor(prompts * INPUT_PX, self.device), prompts.shape[1] == 2
        sparse, dense = self.model.prompt_encoder(
            input_points=places[:, :, None] if are_points else None,
            input_labels=places.new_ones(1, len(prompts), 1).int() if are_points else None,
            input_boxes=None if are_points else places,
            input_masks=None,
        )
        *finer, deepest = (_tensor(part.of(level), self.device) for level in features)
        logits, scores, *_ = self.model.mask_decoder(
            image_embeddings=deepest,
            image_positional_embeddings=part.of(self._positions),
            sparse_prompt_embeddings=sparse,
            dense_prompt_embeddings=part.of(dense),
            multimask_output=are_points,
            high_resolution_features=finer,
        )
        return logits[0].cpu().numpy(), scores[0].cpu().numpy()


class SegmentAnything:
    """The first SAM through Meta's package, from its own checkpoints or the hub's copies of them."""

    def __init__(self, weights: Weights, device: str) -> None:
        import torch
        from safetensors.torch import load_file
        from segment_anything import sam_model_registry

        if weights.file.suffix == ".safetensors":
            tensors = {original_name(name): tensor for name, tensor in load_file(weights.file).items()}
        else:
            tensors = torch.load(weights.file, map_location="cpu", weights_only=True)
        size = {768: "vit_b", 1024: "vit_l", 1280: "vit_h"}[tensors["image_encoder.pos_embed"].shape[-1]]
        model = sam_model_registry[size]()
        model.load_state_dict(tensors)
        self.model, self.device = model.to(device).eval().requires_grad_(False), device

    def encode(self, rgb: np.ndarray) -> list[np.ndarray]:
        return [self.model.image_encoder(model_input(rgb, self.device))[0].cpu().numpy()]

    def decode(
        self, features: Sequence[np.ndarray], prompts: np.ndarray, part: Crop = WHOLE
    ) -> tuple[np.ndarray, np.ndarray]:
        places, are_points = _tensor(prompts * INPUT_PX, self.device)[0], prompts.shape[1] == 2
        points = (places[:, None], places.new_ones(len(places), 1)) if are_points else None
        sparse, dense = self.model.prompt_encoder(points=points, boxes=None if are_points else places, masks=None)
        logits, scores = self.model.mask_decoder(
            image_embeddings=_tensor(part.of(features[-1]), self.device),
            image_pe=part.of(self.model.prompt_encoder.get_dense_pe()),
            sparse_prompt_embeddings=sparse,
            dense_prompt_embeddings=part.of(dense),
            multimask_output=are_points,
        )
        return logits.cpu().numpy(), scores.cpu().numpy()


_RENAMED = (
    (r"^vision_encoder\.layers", "image_encoder.blocks"),
    (r"^vision_encoder", "image_encoder"),
    (r"patch_embed\.projection", "patch_embed.proj"),
    (r"neck\.conv1", "neck.0"),
    (r"neck\.layer_norm1", "neck.1"),
    (r"neck\.conv2", "neck.2"),
    (r"neck\.layer_norm2", "neck.3"),
    (r"mask_embed\.conv1", "mask_downscaling.0"),
    (r"mask_embed\.layer_norm1", "mask_downscaling.1"),
    (r"mask_embed\.conv2", "mask_downscaling.3"),
    (r"mask_embed\.layer_norm2", "mask_downscaling.4"),
    (r"mask_embed\.conv3", "mask_downscaling.6"),
    (r"upscale_conv1", "output_upscaling.0"),
    (r"upscale_layer_norm", "output_upscaling.1"),
    (r"upscale_conv2", "output_upscaling.3"),
    (r"layer_norm", "norm"),
    (r"\.point_embed\.", ".point_embeddings."),
    (r"(mlps\.\d|prediction_head)\.layers\.0", r"\1.layers.1"),
    (r"proj_in", "layers.0"),
    (r"proj_out", "layers.2"),
    (r".*\.positional_embedding$", "prompt_encoder.pe_layer.positional_encoding_gaussian_matrix"),
)


def original_name(name: str) -> str:
    """What Meta's package calls a tensor of the hub's copy."""
    for pattern, replacement in _RENAMED:
        name = re.sub(pattern, replacement, name)
    return name

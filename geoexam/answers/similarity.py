"""How alike two short texts are in meaning, by all-MiniLM-L6-v2."""

import logging
import os
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from geoexam.errors import GeoexamError, InputError, how_to_install

log = logging.getLogger(__name__)

_WEIGHTS = ("onnx/model.onnx", "model.onnx")
_TOKENIZER = "tokenizer.json"
_MAX_TOKENS = 256
_FIX = f"Set similarity_model under [scoring], or --similarity-model, to a folder with model.onnx and {_TOKENIZER}."


class Similarity:
    """`model` is a folder or a name on the Hugging Face Hub. It is loaded when it is first needed."""

    def __init__(self, model: str) -> None:
        self.model = model
        self._embeddings: dict[str, np.ndarray] = {}

    def __call__(self, first: str, second: str) -> float:
        """The cosine of the two texts' embeddings."""
        return float(self._embedding(first) @ self._embedding(second))

    def _embedding(self, text: str) -> np.ndarray:
        if text not in self._embeddings:
            tokenizer, session = self._loaded
            tokens = tokenizer.encode(text.encode(errors="replace").decode())
            given = {
                "input_ids": tokens.ids,
                "attention_mask": tokens.attention_mask,
                "token_type_ids": tokens.type_ids,
            }
            inputs = {one.name: np.array([given[one.name]], dtype=np.int64) for one in session.get_inputs()}
            mean = session.run(None, inputs)[0][0].mean(axis=0)
            self._embeddings[text] = mean / np.linalg.norm(mean)
        return self._embeddings[text]

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        if not all(map(find_spec, ("onnxruntime", "tokenizers", "huggingface_hub"))):
            raise GeoexamError(f"Scoring fill_blank needs a text model. {how_to_install('similarity')}")
        for name in ("ORT_DISABLE_TELEMETRY", "HF_HUB_DISABLE_TELEMETRY"):
            os.environ.setdefault(name, "1")
        from onnxruntime import InferenceSession
        from tokenizers import Tokenizer

        weights, vocabulary = model_files(self.model)
        try:
            tokenizer = Tokenizer.from_file(str(vocabulary))
            session = InferenceSession(weights, providers=["CPUExecutionProvider"])
        except Exception as error:  # Neither library has a base class for its errors.
            raise InputError(f"The text model {self.model} cannot be loaded: {error}. {_FIX}") from None
        tokenizer.no_padding()
        tokenizer.enable_truncation(_MAX_TOKENS)
        return tokenizer, session


def model_files(model: str) -> tuple[Path, Path]:
    """The weights and the tokenizer. The hub is asked only for what is not in its cache."""
    folder = Path(model).expanduser()
    if not (folder.exists() or folder.is_absolute() or model.startswith(".")):
        return _from_hub(model, _WEIGHTS[0]), _from_hub(model, _TOKENIZER)
    weights = next((folder / name for name in _WEIGHTS if (folder / name).is_file()), None)
    if not weights or not (folder / _TOKENIZER).is_file():
        raise InputError(f"{folder} does not hold a text model. {_FIX}")
    return weights, folder / _TOKENIZER


def _from_hub(model: str, name: str) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        if isinstance(cached := try_to_load_from_cache(model, name), str):
            return Path(cached)
        log.info("Downloading %s of %s", name, model)
        return Path(hf_hub_download(model, name))
    except Exception as error:  # The hub's errors come from whichever HTTP library its version uses.
        raise GeoexamError(f"{name} of {model} could not be downloaded ({type(error).__name__}). {_FIX}") from None

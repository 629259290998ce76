"""A sentence encoder in ONNX form, from a folder or the Hugging Face hub."""

import hashlib
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from kota_core import KotaError

Vector = NDArray[np.float32]

_MAX_TOKENS = 128


class Model:
    """Mean-pooled, unit-length vectors. Safe to use from several threads."""

    def __init__(self, name: str, weights: str, *, download: bool) -> None:
        import onnxruntime  # type: ignore[import-untyped]
        from tokenizers import Tokenizer

        graph, vocabulary = (_locate(name, file, download).read_bytes() for file in (weights, "tokenizer.json"))
        self.fingerprint = hashlib.sha256(graph + vocabulary + bytes([_MAX_TOKENS])).digest()
        self._tokenizer = Tokenizer.from_str(vocabulary.decode()).compile()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # texts run side by side, which scales better than threads within one
        self._session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        self._inputs = [each.name for each in self._session.get_inputs()]

    def embed(self, text: str) -> Vector:
        # One text a run: a quantised model scales by the batch, so a vector would depend on its neighbours.
        ids = list(self._tokenizer.encode(text.encode(errors="replace").decode(), padding=None, truncation=None).ids)
        row = np.array([ids[:-1][: _MAX_TOKENS - 1] + ids[-1:]], dtype=np.int64)
        feed = {"input_ids": row, "attention_mask": np.ones_like(row), "token_type_ids": np.zeros_like(row)}
        states = self._session.run(None, {name: feed[name] for name in self._inputs})[0][0]
        vector: Vector = np.atleast_2d(states).mean(axis=0).astype(np.float32)
        return vector / np.float32(np.linalg.norm(vector) or 1)


def _locate(name: str, file: str, download: bool) -> Path:
    folder = Path(name).expanduser()
    if folder.is_dir() or folder.is_absolute():
        if not (folder / file).is_file():
            raise KotaError(f"{folder / file} does not exist")
        return folder / file
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if isinstance(cached := try_to_load_from_cache(name, file), str):
        return Path(cached)
    if not download:
        raise KotaError(f"{file} is not on this machine, and embeddings.download is false")
    return Path(hf_hub_download(name, file))

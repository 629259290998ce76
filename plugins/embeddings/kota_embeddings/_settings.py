"""The `[embeddings]` table of `kota.toml`."""

from typing import Annotated

from attrs import frozen


@frozen
class Settings:
    model: Annotated[str, "A repository on the Hugging Face hub, or a folder."] = "Xenova/all-MiniLM-L6-v2"
    weights: Annotated[str, "The ONNX file within it."] = "onnx/model_quantized.onnx"
    download: Annotated[bool, "Whether to fetch a model that is not on this machine."] = True

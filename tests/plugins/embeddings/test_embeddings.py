"""With the real model, from the Hugging Face hub or its local cache."""

import sqlite3
import threading
from contextlib import closing
from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download
from plugins.search.catalogs import Catalog, docker_tools, found, tool
from support.processes import eventually

from kota_embeddings._model import Model

TOOLS = [*docker_tools(), tool("forecast", "Get the weather for a city."), tool("pay", "Send money to a person.")]
PARAPHRASE = "will it rain tomorrow"


@pytest.fixture(scope="module")
def model_folder():
    hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx")
    return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "tokenizer.json")).parent


@pytest.fixture
def embedded(monkeypatch):
    """The texts that reach the model."""
    texts, embed = [], Model.embed
    monkeypatch.setattr(Model, "embed", lambda model, text: texts.append(text) or embed(model, text))
    return texts


def ready(gateway):
    eventually(lambda: "notices" not in gateway.call("kota_search", query="logs"), 60)
    return gateway


@pytest.mark.slow
@pytest.mark.parametrize("from_folder", [False, True])
def test_a_paraphrase_finds_what_words_alone_do_not(kota, model_folder, from_folder):
    assert found(kota("search", plugins={"test": Catalog(*TOOLS)}), PARAPHRASE) == []
    env = {"KOTA_EMBEDDINGS_MODEL": str(model_folder)} if from_folder else {}
    gateway = ready(kota("embeddings", plugins={"test": Catalog(*TOOLS)}, env=env))
    assert found(gateway, PARAPHRASE)[0] == "forecast"
    assert found(gateway, "container logs \ud83d " + "and more " * 500)[0] == "get-logs"


@pytest.mark.slow
def test_parameters_count_toward_a_tools_meaning(kota, model_folder):
    pets = tool("lookup_b", "Look one up.", properties={"breed": {"description": "Such as poodle or terrier."}})
    cars = tool("lookup_a", "Look one up.", properties={"make": {"description": "Such as Ford or Toyota."}})
    gateway = ready(kota("embeddings", plugins={"test": Catalog(pets, cars, *TOOLS)}))
    assert (found(gateway, "dogs")[0], found(gateway, "automobiles")[0]) == ("lookup_b", "lookup_a")


@pytest.mark.slow
def test_only_new_text_is_embedded_after_a_restart(kota, model_folder, embedded):
    ready(kota("embeddings", plugins={"test": Catalog(*TOOLS)})).close()
    embedded.clear()
    ready(kota("embeddings", plugins={"test": Catalog(*TOOLS, tool("bake", "Bake bread."))}))
    assert {"Bake bread" in text for text in set(embedded) - {"", "logs"}} == {True}


@pytest.mark.slow
def test_searches_are_answered_while_the_index_is_built(kota, model_folder, monkeypatch):
    release, embed = threading.Event(), Model.embed
    monkeypatch.setattr(Model, "embed", lambda model, text: release.wait(60) and embed(model, text))
    gateway = kota("embeddings", plugins={"test": Catalog(*TOOLS)})
    result = gateway.call("kota_search", query="logs")
    release.set()
    assert result["tools"][0]["name"] == "get-logs"
    assert result["notices"] == ["Ranked without embeddings: its index is still being built."]
    assert found(ready(gateway), PARAPHRASE)[0] == "forecast"


@pytest.mark.parametrize("kind", ["missing folder", "damaged files", "no download"])
def test_without_its_model_it_says_so_and_falls_back(kota, tmp_path, kind):
    (tmp_path / "model.onnx").write_text("not a model")
    (tmp_path / "tokenizer.json").write_text("{}")
    settings = {
        "missing folder": f"model = '{tmp_path / 'absent'}'",
        "damaged files": f"model = '{tmp_path}'\nweights = 'model.onnx'",
        "no download": "model = 'nobody/nothing'\ndownload = false",
    }
    gateway = kota("embeddings", plugins={"test": Catalog(*TOOLS)}, settings=f"[embeddings]\n{settings[kind]}")
    eventually(lambda: "could not be loaded" in gateway.call("kota_search", query="logs")["notices"][0])
    assert found(gateway, "logs") == ["get-logs"]


@pytest.mark.slow
@pytest.mark.parametrize("damage", ["file", "rows"])
def test_a_damaged_cache_only_costs_time(kota, kota_home, model_folder, damage):
    ready(kota("embeddings", plugins={"test": Catalog(*TOOLS)})).close()
    cache = kota_home / "cache/embeddings.sqlite3"
    if damage == "file":
        cache.write_text("not a database" * 100)
    else:
        with closing(sqlite3.connect(cache)) as database, database:
            database.execute("UPDATE vectors SET vector = x'00000000' WHERE rowid = 2")
    assert found(ready(kota("embeddings", plugins={"test": Catalog(*TOOLS)})), PARAPHRASE)[0] == "forecast"

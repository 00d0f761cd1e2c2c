"""Frozen text models. Each text goes through one once, and its unit vector is cached."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import orjson
import torch
import torch.nn.functional as F
from torch import Tensor
from tqdm import tqdm

from datamodules.cache import built_once, digest, locked, model_identity, replacing
from datamodules.errors import InputError
from datamodules.features.spec import FeatureSpec
from datamodules.hardware import best_device, fastest_dtype
from datamodules.hub import pretrained, weights_digest
from datamodules.scoring.rules import class_spelling

MAX_PIECES, PIECES_AT_ONCE = 64, 2048


class TextModel(ABC):
    """A model by hub name or folder. Without a cache folder, nothing is kept."""

    auto_class: ClassVar[str]
    texts_a_file: ClassVar[int]

    def __init__(self, name: str, cache: Path | None) -> None:
        self.name = name
        key = digest(type(self).__name__, model_identity(name))
        self.folder = cache and cache / "text_vectors" / key

    @abstractmethod
    def _spelled(self, text: str) -> str:
        """The same for texts that should get one vector."""

    @abstractmethod
    def _pieces(self, texts: list[str]) -> list[list[int]]: ...

    @abstractmethod
    def _pooled(self, pieces: Tensor) -> Tensor: ...

    @cached_property
    def _loaded(self) -> tuple[Any, str]:
        model = pretrained(self.auto_class, self.name, dtype=torch.float32)
        weights, device = weights_digest(model), best_device()
        return model.to(device, fastest_dtype(device)).eval(), weights

    @cached_property
    def _tokenizer(self) -> Any:
        return pretrained("AutoTokenizer", self.name)

    @property
    def weights(self) -> str:
        """A digest of them."""
        if self.folder is None:
            return self._loaded[1]
        path = built_once(self.folder / "weights", lambda new: new.write_text(self._loaded[1]))
        return path.read_text()

    def __call__(self, texts: Sequence[str]) -> Tensor:
        """(texts, size) in float16, for one text or more."""
        rows: dict[str, int] = {}
        order = [rows.setdefault(self._spelled(text), len(rows)) for text in texts]
        if self.folder is None:
            return torch.from_numpy(self._encode(list(rows))[order])
        with locked(self.folder / "vectors"):
            vectors = self._from_cache(self.folder, rows)
        return torch.from_numpy(vectors if len(rows) == len(order) else vectors[order])

    def _from_cache(self, folder: Path, rows: dict[str, int]) -> np.ndarray:
        missing, result = dict(rows), np.empty((len(rows), 0), np.float16)

        def take(texts: list[str], vectors: np.ndarray) -> None:
            nonlocal result
            if not result.size:
                result = np.empty((len(rows), vectors.shape[1]), np.float16)
            places = np.array([missing.pop(text, -1) for text in texts])
            result[places[places >= 0]] = vectors[places >= 0]

        for path in sorted(folder.glob("[!.]*.npz")):
            with np.load(path) as saved:
                if not missing.keys().isdisjoint(texts := orjson.loads(saved["texts"].tobytes())):
                    take(texts, saved["vectors"])
        with tqdm(
            desc=f"Reading with {self.name}", total=len(missing), unit="text", delay=3
        ) as bar:
            while texts := list(islice(missing, self.texts_a_file)):
                take(texts, vectors := self._encode(texts))
                with replacing(folder / f"{digest(texts)}.npz") as new:
                    np.savez(
                        new, texts=np.frombuffer(orjson.dumps(texts), np.uint8), vectors=vectors
                    )
                bar.update(len(texts))
        return result

    @torch.inference_mode()
    def _encode(self, texts: list[str]) -> np.ndarray:
        """Texts of one length go together, so no padding is computed on."""
        with torch.random.fork_rng(devices=[]):  # Loading must not shift a seeded run.
            device, pieces = self._loaded[0].device, self._pieces(texts)
        by_length = defaultdict(list)
        vectors: dict[int, Tensor] = {}
        for row, ids in enumerate(pieces):
            by_length[len(ids)].append(row)
        for length, rows in by_length.items():
            for start in range(0, len(rows), size := PIECES_AT_ONCE // length):
                part = rows[start : start + size]
                pooled = self._pooled(torch.tensor([pieces[row] for row in part], device=device))
                vectors.update(zip(part, F.normalize(pooled.float()).half().cpu(), strict=True))
        return torch.stack([vectors[row] for row in range(len(texts))]).numpy()


class TextTower(TextModel):
    """The text half of a SigLIP backbone: its vectors lie in the space of the regions."""

    auto_class, texts_a_file = "SiglipTextModel", 512

    @staticmethod
    def exists_for(features: FeatureSpec, cache: Path) -> bool:
        def ask_the_model(path: Path) -> None:
            path.write_text(pretrained("AutoConfig", features.backbone).model_type)

        if features.is_imported:
            return False
        path = cache / "text_vectors" / f"{features.weights}.kind"
        return built_once(path, ask_the_model).read_text() == "siglip"

    def _spelled(self, text: str) -> str:
        return class_spelling(text)

    def _pieces(self, texts: list[str]) -> list[list[int]]:
        length = self._loaded[0].config.max_position_embeddings  # It was trained with padding.
        padded = self._tokenizer(texts, padding="max_length", max_length=length, truncation=True)
        return padded["input_ids"]

    def _pooled(self, pieces: Tensor) -> Tensor:
        return self._loaded[0](input_ids=pieces).pooler_output


class QuestionEncoder(TextModel):
    """The mean of a text model's last states."""

    auto_class, texts_a_file = "AutoModel", 16384

    def require(self, weights: str | None) -> None:
        if self.weights != weights:
            raise InputError(
                f"{self.name} is not the question encoder that the model was trained with. "
                "Give that one as the word vectors."
            )

    def _spelled(self, text: str) -> str:
        return " ".join(text.lower().split()).rstrip("?. ") + "?"

    def _pieces(self, texts: list[str]) -> list[list[int]]:
        return self._tokenizer(texts, max_length=MAX_PIECES, truncation=True)["input_ids"]

    def _pooled(self, pieces: Tensor) -> Tensor:
        model = getattr(self._loaded[0], "text_model", self._loaded[0])
        reader = model.get_encoder() if model.config.is_encoder_decoder else model
        return reader(input_ids=pieces).last_hidden_state.mean(1)

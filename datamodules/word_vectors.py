"""Starting vectors for words, from a GloVe file or a hub model's embedding table."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from datamodules.cache import built_once, digest, model_identity
from datamodules.errors import InputError
from datamodules.files import File, by_name
from datamodules.hub import pretrained

log = logging.getLogger(__name__)

DEFAULT_WORD_VECTORS = "sentence-transformers/all-MiniLM-L6-v2"
GLOVE_SPREAD = 0.4  # Hub tables are scaled to GloVe's spread, so one learning rate suits both.


def load_word_vectors(source: str, words: Sequence[str], cache: Path) -> np.ndarray:
    """(words, size) vectors, with zeros for the words that the source lacks."""
    is_file = Path(source).is_file()
    if not is_file and source.endswith((".txt", ".vec", ".zip")):
        raise InputError(
            f"word_vectors: there is no file {source}. Check the path, or download "
            "https://nlp.stanford.edu/data/glove.6B.zip."
        )

    def write(path: Path) -> None:
        np.save(path, _from_glove(Path(source), words) if is_file else _from_model(source, words))

    path = cache / "word_vectors" / f"{digest(model_identity(source), words)}.npy"
    return np.load(built_once(path, write))


def _from_glove(path: Path, words: Sequence[str]) -> np.ndarray:
    file, wanted = _glove_file(path), {word.encode() for word in words}
    found: dict[str, np.ndarray] = {}
    size = 0
    with file.open() as lines:
        for number, line in enumerate(lines, 1):
            word, _, values = line.removeprefix(b"\xef\xbb\xbf").strip().partition(b" ")
            if not word or (number == 1 and word.isdigit() and values.isdigit()):
                continue  # word2vec and fastText files open with their shape.
            is_first, size = not size, size or max(len(values.split()), 1)
            # Some entries of GloVe 840B are phrases, which begin like a word's line.
            if (is_first or word in wanted) and len(numbers := values.split()) <= size:
                try:
                    found.setdefault(word.decode(), np.array(numbers, np.float32).reshape(size))
                except ValueError as error:
                    raise InputError(
                        f"{file}, line {number}: expected a word and {size} numbers, parted by "
                        "spaces. Use a complete GloVe text file."
                    ) from error
    if not size:
        raise InputError(f"{file} is empty. Use a GloVe text file.")
    log.info("%s has vectors for %d of %d words", file, len(found.keys() & words), len(words))
    return np.stack([found.get(word, np.zeros(size, np.float32)) for word in words])


def _glove_file(path: Path) -> File:
    """The file itself or, from an archive of several sizes, the 300-d one."""
    files = list(by_name(path).values())
    fitting = files if len(files) == 1 else [file for file in files if ".300d." in file.name]
    if len(fitting) != 1:
        raise InputError(f"{path} holds no single file of word vectors. Unpack it and name one.")
    return fitting[0]


def _from_model(name: str, words: Sequence[str]) -> np.ndarray:
    """Each word's mean over its pieces."""
    model = pretrained("AutoModel", name)
    if model.main_input_name != "input_ids":
        raise InputError(
            f"word_vectors: '{name}' reads no text. Name a text model or a GloVe file."
        )
    table = getattr(model, "text_model", model).get_input_embeddings().weight.detach().float()
    tokenizer = pretrained("AutoTokenizer", name)
    pieces = tokenizer([f" {word}" for word in words], add_special_tokens=False)["input_ids"]
    vectors = (table * GLOVE_SPREAD / table.std()).numpy()
    known = ([piece for piece in row if piece != tokenizer.unk_token_id] for row in pieces)
    return np.stack([vectors[row].sum(0) / max(len(row), 1) for row in known])

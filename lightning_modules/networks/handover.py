"""Starting one stage's network from the last one's, whose words and answers may differ."""

from collections.abc import Sequence

import torch
from torch import Tensor

from datamodules.vocabulary import ANSWER_HEAD
from lightning_modules.networks.classifiers import EmbeddingClassifier
from lightning_modules.networks.network import Network, TopDownNetwork
from lightning_modules.networks.tied import TiedNetwork


@torch.no_grad()
def copy_rows(new: Tensor, new_keys: Sequence[str], old: Tensor, old_keys: Sequence[str]) -> None:
    """Copy the rows whose keys both sides have."""
    position = {key: row for row, key in enumerate(old_keys)}
    shared = [row for row, key in enumerate(new_keys) if key in position]
    new[shared] = old[[position[new_keys[row]] for row in shared]]


def take_classifier(new: Network, head: str, old: Network, old_head: str) -> None:
    earlier = old.classifiers[old_head].state_dict()
    if isinstance(new.classifiers[head], EmbeddingClassifier):
        earlier["vectors"] = new.classifiers[head].vectors
        new.classifiers[head].load_state_dict(earlier)
        return
    for name, value in new.classifiers[head].state_dict().items():
        if name.startswith("output."):
            copy_rows(value, new.schema.answers[head], earlier[name], old.schema.answers[old_head])
        else:
            value.copy_(earlier[name])


def take_text_encoder(new: TopDownNetwork, old: TopDownNetwork) -> None:
    new.text.gru.load_state_dict(old.text.gru.state_dict())
    embeddings = new.text.embedding.weight, old.text.embedding.weight
    copy_rows(embeddings[0], new.schema.words, embeddings[1], old.schema.words)


def take_all(new: Network, old: Network) -> None:
    """Copy every weight; word and answer rows go by their strings."""
    earlier = old.state_dict()
    for name, value in new.state_dict().items():
        if name in ("text.embedding.weight", "text.directions"):
            copy_rows(value, new.schema.words, earlier[name], old.schema.words)
        elif name in earlier and not name.startswith("classifiers."):
            value.copy_(earlier[name])
    for head in () if isinstance(new, TiedNetwork) else new.classifiers:
        take_classifier(new, head, old, head if head in old.classifiers else ANSWER_HEAD)

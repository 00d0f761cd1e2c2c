"""The sizes and parts of the network, as a config and a checkpoint give them."""

from dataclasses import dataclass
from typing import Literal

from datamodules.errors import InputError


@dataclass(frozen=True)
class Architecture:
    """The network of both papers.

    Args:
        question_size: The GRU's state, q.
        attention_size: The space in which regions meet the question.
        fused_size: The visual embedding v and the joint embedding e.
        classifier_size: The hidden layer of each classifier.
        grid_size: The branch that joins the image's grid with the question; 0 leaves it out.
        dropout: Before each classifier's output layer.
        input_dropout: On the word vectors, the question and the attended features.
        classifier: An MLP on the joint embedding, or one of Noh et al.'s two baselines.
        rows_from_words: Start each answer's output weights from its word vectors, not at random.
    """

    question_size: int = 384
    attention_size: int = 256
    fused_size: int = 768
    classifier_size: int = 512
    grid_size: int = 256
    dropout: float = 0.3
    input_dropout: float = 0.4
    classifier: Literal["mlp", "separable", "answer_embedding"] = "mlp"
    rows_from_words: bool = False

    def __post_init__(self) -> None:
        sizes = (self.question_size, self.attention_size, self.fused_size, self.classifier_size)
        rates = (self.dropout, self.input_dropout)
        if min(sizes) < 1 or self.grid_size < 0 or not all(0 <= rate < 1 for rate in rates):
            raise InputError("model.network needs positive sizes, and dropout from 0 to below 1.")

"""The sizes and parts of the network, as a config and a checkpoint give them."""

from dataclasses import dataclass
from typing import Literal

from datamodules.errors import InputError


@dataclass(frozen=True)
class Architecture:
    """The network of both papers or, with the `text_tied` classifier, the open-vocabulary one.

    Args:
        question_size: The GRU's state, q.
        attention_size: The space in which regions meet the question.
        fused_size: The visual embedding v and the joint embedding e.
        classifier_size: The hidden layer of each classifier.
        grid_size: The branch that joins the image's grid with the question; 0 leaves it out.
        dropout: Before each classifier's output layer.
        input_dropout: On the word vectors, the question and the attended features.
        classifier: An MLP on the joint embedding, one of Noh et al.'s two baselines, or answers
            scored through the backbone's text tower.
        rows_from_words: Start each answer's output weights from its word vectors, not at random.
        members: Text-tied: networks that train side by side, and whose logits are averaged.
        match_size: Text-tied: what the GRU is told of each word's match; 0 leaves it out.
        pointing: Text-tied: the weight of the words' matches in the attention.
        region_weight: Text-tied: the weight of the regions' own match with each answer.
        region_dropout: Text-tied: on whole regions, and on their own match.
        prior_weight: Text-tied: the weight of each answer's log count in its logit.
        encode_questions: Text-tied: also read each question with the model of data.word_vectors.
    """

    question_size: int = 384
    attention_size: int = 256
    fused_size: int = 768
    classifier_size: int = 512
    grid_size: int = 256
    dropout: float = 0.3
    input_dropout: float = 0.4
    classifier: Literal["mlp", "separable", "answer_embedding", "text_tied"] = "mlp"
    rows_from_words: bool = False
    members: int = 1
    match_size: int = 64
    pointing: float = 1.0
    region_weight: float = 0.3
    region_dropout: float = 0.3
    prior_weight: float = 0.5
    encode_questions: bool = True

    def __post_init__(self) -> None:
        sizes = (self.question_size, self.attention_size, self.fused_size, self.classifier_size)
        rates = (self.dropout, self.input_dropout, self.region_dropout)
        optional = (self.grid_size, self.match_size)
        if (
            min(*sizes, self.members) < 1
            or min(optional) < 0
            or not all(0 <= rate < 1 for rate in rates)
        ):
            raise InputError("model.network needs positive sizes, and dropout from 0 to below 1.")

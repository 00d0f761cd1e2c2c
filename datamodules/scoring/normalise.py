"""Answer normalisation as the official evaluators do it, quirks included."""

import re
from collections.abc import Iterable, Mapping

_MARK = re.compile(r"""[;/\[\]"{}()=+\\_\-><@`,?!]""")
_DIGIT_COMMA_DIGIT = re.compile(r"\d,\d")
_PERIOD = re.compile(r"\.(?!\d)")
_PERIODS_REMOVED = 32  # The evaluators pass a flag of this value where a count belongs.

_NUMBER_WORDS = "zero one two three four five six seven eight nine ten".split()
_DIGITS = {word: str(value) for value, word in enumerate(_NUMBER_WORDS)} | {"none": "0"}
_ARTICLES = {"a", "an", "the"}

_STEMS_BY_ENDING = {
    "n't": "ai are ca could did does do had has have is might must need ought sha should was were "
    "wo would",
    "n't've": "could had might should would",
    "'ve": "could might must not should they we what where who would you",
    "'d": "he how it someone something there they where who you",
    "'d've": "he it she somebody someone something there they we who y'all you",
    "'ll": "how it somebody someone something they what who why y'all you",
    "'re": "there they what why you",
    "'s": "he how somebody someone that there what when where who why",
}
_CONTRACTIONS = ["ma'am", "o'clock", "'ow's'at", "'twas", "y'all"] + [
    stem + ending for ending, stems in _STEMS_BY_ENDING.items() for stem in stems.split()
]


def _repairs(contractions: Iterable[str], apostrophe: str) -> dict[str, str]:
    """Map each contraction that lacks one apostrophe to the whole one."""
    repairs = {f"somebody{apostrophe}d": "somebodyd"}  # Reversed in the evaluators' tables.
    for contraction in contractions:
        whole = contraction.replace("'", apostrophe)
        gaps = (at for at, letter in enumerate(whole) if letter == apostrophe)
        repairs |= {whole[:at] + whole[at + 1 :]: whole for at in gaps}
    return repairs


VQA_REPAIRS = _repairs(_CONTRACTIONS, "'")

# VizWiz's evaluator types its apostrophes curly, except in these few places.
_CURLY = "\N{RIGHT SINGLE QUOTATION MARK}"
VIZWIZ_REPAIRS = _repairs(_CONTRACTIONS, _CURLY)
for _word in ("aint", "arent", "cant", "couldve", "couldnt", "weve", "wheres", "whove"):
    VIZWIZ_REPAIRS[_word] = VQA_REPAIRS[_word]
for _word in ("couldn'tve", "hadn'tve"):
    VIZWIZ_REPAIRS[_word] = VIZWIZ_REPAIRS.pop(_word.replace("'", _CURLY))


def trim(answer: str) -> str:
    return answer.replace("\n", " ").replace("\t", " ").strip()


def normalise(answer: str, repairs: Mapping[str, str] = VQA_REPAIRS) -> str:
    """Drop punctuation and articles, write small numbers as digits, and repair contractions.

    >>> normalise("The Two T-shirts."), normalise("1,000 t-shirts"), normalise("dont")
    ('2 t shirts', '1000 tshirts', "don't")
    """
    text = trim(answer)

    def gap(mark: re.Match[str]) -> str:
        spaced = f"{mark[0]} " in text or f" {mark[0]}" in text
        return "" if spaced or _DIGIT_COMMA_DIGIT.search(text) else " "

    words = _PERIOD.sub("", _MARK.sub(gap, text), count=_PERIODS_REMOVED).lower().split()
    kept = (_DIGITS.get(word, word) for word in words if word not in _ARTICLES)
    return " ".join(repairs.get(word, word) for word in kept)

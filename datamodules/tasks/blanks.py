"""Descriptions with one visual word blanked out: the task specifications of section 4.2."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from datamodules.text import tokenise

BLANK = "<blank>"


class Blanker:
    """Finds one kind of visual word in descriptions, by whole words, preferring longer phrases.

    >>> blanker = Blanker({"man": 0, "dog": 1, "hot dog": 2})
    >>> list(blanker.blanks("a woman with a hot dog".split()))
    [(2, ['a', 'woman', 'with', 'a', '<blank>'])]
    """

    def __init__(self, words: Mapping[str, int]) -> None:
        self._by_first: dict[str, list[tuple[list[str], int]]] = defaultdict(list)
        phrases = [(tokenise(word), number) for word, number in words.items()]
        for phrase, number in sorted(phrases, key=lambda pair: -len(pair[0])):
            if phrase:
                self._by_first[phrase[0]].append((phrase, number))

    def blanks(self, tokens: list[str]) -> Iterator[tuple[int, list[str]]]:
        """Each word found, and the description with a blank for each of its occurrences."""
        spans: dict[int, list[tuple[int, int]]] = {}
        covered = 0
        for start, token in enumerate(tokens):
            for phrase, number in self._by_first.get(token, ()):
                end = start + len(phrase)
                if end > covered and tokens[start:end] == phrase:
                    spans.setdefault(number, []).append((start, covered := end))
                    break
        for number, places in spans.items():
            yield number, _blanked(tokens, places)


def _blanked(tokens: list[str], places: Sequence[tuple[int, int]]) -> list[str]:
    result, position = [], 0
    for start, end in places:
        result += [*tokens[position:start], BLANK]
        position = end
    return result + tokens[position:]

"""Splitting questions and descriptions into words."""

import unicodedata

import regex

# Scripts that are written without spaces give one token a character.
_TOKEN = regex.compile(
    r"(?V1)'s\b|[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]"
    r"|[[\p{L}\p{M}\p{N}]--[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]]+"
)


def tokenise(text: str) -> list[str]:
    """Lower-case words, without punctuation.

    >>> tokenise("What's on the man's T-shirt?")
    ['what', "'s", 'on', 'the', 'man', "'s", 't', 'shirt']
    """
    plain = unicodedata.normalize("NFKC", text).replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    return _TOKEN.findall(plain.lower())

"""Which spellings are one word. The rules are part of the model format."""

import unicodedata

import regex

EDITION = 2
"""The rules of a new model. One from format 1 keeps edition 1: NFKC and case folding alone."""

_INVISIBLE = regex.compile(r"[\p{Default_Ignorable_Code_Point}\p{Cs}]+")
_BEFORE_NFKC = {
    "™℠®©ⓇⒸ": " ",  # NFKC would make "Acme™" the word "acmetm"
    "’‘ʼ´′": "'",
    "‐‑‒–—−": "-",
    "♯": "#",
}
_SAME_LETTER = {
    "ı": "i",  # Turkish, whose capital is I
    "ё": "е",
    "أإآٱ": "ا",
    "ىی": "ي",
    "ک": "ك",
    "ةۀ": "ه",
    "ş": "ș",
    "ţ": "ț",
    "׳": "'",
    "״": '"',
}
_OPTIONAL = regex.compile(
    r"(?<=[\p{Arabic}\p{Hebrew}\p{Syriac}\p{Cyrillic}ـ])[\p{Mn}ـ]+"  # vowel points, stress, tatweel
    r"|[\u093c\U0001f3fb-\U0001f3ff]"  # the Devanagari nukta, and skin tones
)
_GREEK = regex.compile(r"\p{Greek}[\p{Greek}\p{Mn}]*")
_DIGIT = regex.compile(r"[\p{Nd}--[0-9]]", regex.V1)
_MARKS = regex.compile(r"\p{Mn}+")
_LATIN_MARKS = regex.compile(r"(?<=\p{Latin})\p{Mn}+")
_STROKES = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "œ": "oe", "æ": "ae"})


def normalise(text: str, edition: int = EDITION) -> str:
    """Without letter case, invisible characters, and the marks that a script's writers may omit."""
    if text.isascii():
        return text.lower()
    text = _INVISIBLE.sub("", text)
    text = _replaced(text, _BEFORE_NFKC) if edition > 1 else text
    text = unicodedata.normalize("NFKC", text).casefold().replace("i\N{COMBINING DOT ABOVE}", "i")
    if edition == 1:
        return text
    text = _OPTIONAL.sub("", _replaced(text, _SAME_LETTER))
    text = _GREEK.sub(lambda word: _MARKS.sub("", unicodedata.normalize("NFD", word[0])), text)
    return _DIGIT.sub(lambda digit: str(unicodedata.digit(digit[0], 0)), text)


def without_accents(word: str) -> str:
    """`café` as `cafe`. Latin accents can tell words apart, so only n-grams leave them out."""
    if word.isascii():
        return word
    plain = _LATIN_MARKS.sub("", unicodedata.normalize("NFD", word))
    return unicodedata.normalize("NFC", plain).translate(_STROKES)


def _replaced(text: str, replacements: dict[str, str]) -> str:
    """As `str.translate`, which is many times slower on a long text."""
    for characters, replacement in replacements.items():
        for character in characters:
            text = text.replace(character, replacement)
    return text

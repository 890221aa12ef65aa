"""Whether a pair's numbers differ only as dates, times and spelled-out numbers do by language."""

import collections
import re
import unicodedata

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_CARDINALS = (
    "one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen "
    "sixteen seventeen eighteen nineteen"
)
_ORDINALS = "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_WORDS = {
    **{word: n for n, word in enumerate(_CARDINALS.split(), 1)},
    **{word: n for n, word in enumerate(_ORDINALS.split(), 1)},
    **{word: 10 * n for n, word in enumerate(_TENS.split(), 2)},
    **{"hundred": 100, "thousand": 1000, "dozen": 12, "noon": 12, "midnight": 24, "half": 30},
    **{"quarter": 15, "twentieth": 20, "thirtieth": 30, "million": 1, "billion": 1},
}
_WORD = re.compile(rf"\b((?a:{'|'.join(_WORDS)}))(?:th|s)?\b", re.IGNORECASE)
_MONTH = re.compile(
    r"\b(?a:Jan(uary)?|Feb(ruary)?|Mar(ch)?|Apr(il)?|May|June?|July?|Aug(ust)?|Sep(t|tember)?|"
    r"Oct(ober)?|Nov(ember)?|Dec(ember)?)\b",
    re.IGNORECASE,
)
_TIME = re.compile(
    r"\d:\d\d|\d ?[ap]\.? ?m\b|o['’]clock|afternoon|evening|night\b|half past", re.IGNORECASE
)
_NUMBER = re.compile(r"\d{1,30}")
# A short or round number as a word of a sentence: `12 rooms`, `the 3rd`, `a 5-star hotel`, `at 6.`
_COUNT = re.compile(
    r"(?<!\S)(\d\d?|\d0{2,3})(?=(st|nd|rd|th|[ap]m)\b|[ -][^\W\d]|[.,?!](\s|$))", re.IGNORECASE
)
_DATE = re.compile(r"(?<!\d)\d{1,4}([./-])\d\d?\1\d{1,4}")
_BUDDHIST_ERA = 543

Digits = collections.Counter[str]


def unexplained_digits(english: str, other: str) -> int:
    """How many digits of either side the other side has in no form.

    For example, `6 pm on 24 December` explains all of `24.12. um 18 Uhr`. The other side's words
    are not known, so if it has no digit to spare, it is taken to spell out counts and months.
    """
    their_numbers = set(_numbers(other))
    has_time = bool(_TIME.search(english))
    our_numbers = [_as_they_write(n, their_numbers, has_time) for n in _numbers(english)]
    ours, theirs = _digits(our_numbers), _digits(_numbers(other))
    worded = [_as_they_write(n, their_numbers, True) for n in _in_words(english)]
    extra = theirs - ours - _digits(worded + _months(english))
    lacking = ours - theirs - _digits(_in_other_numerals(other))
    if not extra:
        lacking -= _digits([n for n in _often_spelled(english) if n not in their_numbers])
    return extra.total() + lacking.total()


def _numbers(text: str) -> list[int]:
    return list(map(int, _NUMBER.findall(text)))


def _digits(numbers: list[int]) -> Digits:
    """Zeros are left out, since 10,000 is also 1万."""
    return collections.Counter("".join(map(str, numbers)).replace("0", ""))


def _as_they_write(number: int, theirs: set[int], has_time: bool) -> int:
    """An hour on the other clock, or a year without its century or in the Buddhist era."""
    forms = [number]
    if has_time and number <= 24:
        forms.append(number + 12 if number <= 12 else number - 12)
    if 1000 < number < 2200:
        forms += [number + _BUDDHIST_ERA, number % 100]
    return next((form for form in forms if form in theirs), number)


def _in_words(english: str) -> list[int]:
    return [_WORDS[word.lower()] for word in _WORD.findall(english)]


def _months(english: str) -> list[int]:
    return [_MONTHS.index(m[0][:3].lower()) + 1 for m in _MONTH.finditer(english)]


def _in_other_numerals(text: str) -> list[int]:
    """Such as the Han and the Ethiopic, which Unicode does not count as digits."""
    return [] if text.isascii() else [int(unicodedata.numeric(c)) for c in text if _is_numeral(c)]


def _is_numeral(character: str) -> bool:
    return character.isnumeric() and not character.isdigit()


def _often_spelled(english: str) -> list[int]:
    months = [n for date in _DATE.finditer(english) for n in _numbers(date[0]) if n <= 12]
    return months + [int(count[1]) for count in _COUNT.finditer(english)]

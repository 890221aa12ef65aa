"""Whether a pair's numbers differ only as dates, times and spelled-out numbers do by language."""

import collections
import re
import unicodedata

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_CARDINALS = [
    "one",
    "two",
    "three",
    "four",
    "five",
    "six",
    "seven",
    "eight",
    "nine",
    "ten",
    "eleven",
    "twelve",
    "thirteen",
    "fourteen",
    "fifteen",
    "sixteen",
    "seventeen",
    "eighteen",
    "nineteen",
]
_ORDINALS = "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth"
_TENS = ["twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"]
_WORDS = {
    **{word: n for n, word in enumerate(_CARDINALS, 1)},
    **{word: n for n, word in enumerate(_ORDINALS.split(), 1)},
    **{word: n for n, word in enumerate(_TENS, 2)},
    **{"hundred": 1, "thousand": 1, "dozen": 12, "noon": 12, "midnight": 24, "half": 3},
}
_WORD = re.compile(rf"\b({'|'.join(_WORDS)})\b", re.IGNORECASE)
_MONTH = re.compile(
    r"\b(Jan(uary)?|Feb(ruary)?|Mar(ch)?|Apr(il)?|May|June?|July?|Aug(ust)?|Sep(t|tember)?|"
    r"Oct(ober)?|Nov(ember)?|Dec(ember)?)\b",
    re.IGNORECASE,
)
_AFTERNOON = re.compile(r"(?<![\d:.])(\d\d?)(?=([:.]\d\d)? ?p\.? ?m\b)", re.IGNORECASE)
_DIGITS = re.compile(r"\d+")
_MOST_SPELLED_DIGITS = 2


def _digits(text: str) -> collections.Counter[int]:
    """How often the text has 1 to 9. Zeros are left out, since 10,000 is also 1万."""
    counts = collections.Counter(map(unicodedata.digit, "".join(_DIGITS.findall(text))))
    del counts[0]
    return counts


def unexplained_digits(english: str, other: str) -> int:
    """The digits of either side that the other side has in no form.

    English words for numbers and months, and hours after noon, may be digits on the other side.
    That side's words are not known, so if it has no digit to spare, it may spell out small numbers.
    """
    worded = [_WORDS[word.lower()] for word in _WORD.findall(english) if word.isascii()]
    worded += [
        _MONTHS.index(m[0][:3].lower()) + 1 for m in _MONTH.finditer(english) if m[0].isascii()
    ]
    theirs, spare = _digits(other), _digits(" ".join(map(str, worded)))
    counts = []
    for text in (english, _AFTERNOON.sub(lambda hour: str(int(hour[1]) % 12 + 12), english)):
        ours = _digits(text)
        extra, lacking = (theirs - ours - spare).total(), (ours - theirs).total()
        counts.append(extra + (0 if not extra and lacking <= _MOST_SPELLED_DIGITS else lacking))
    return min(counts)

"""Matches the languages of files with those that were asked for, and never mixes variants."""

from collections.abc import Sequence

from parallel_lm import languages
from parallel_lm.errors import UserError
from parallel_lm.languages import SeveralVariants, base


class Selection:
    """It remembers what each wanted language was taken from, so that a bare `zh` cannot take
    `zh-CN` from one record or file and `zh-TW` from the next."""

    def __init__(self, wanted: Sequence[str], fix: str, any_script: bool = False) -> None:
        """`fix` ends a refusal, with `{}` for the wanted languages with one variant named."""
        self.wanted, self._fix, self._any_script = tuple(wanted), fix, any_script
        self.taken: dict[str, list[str]] = {}
        self._known: dict[tuple[str, ...], dict[str, str]] = {}

    def labels(self, codes: tuple[str, ...], place: str) -> dict[str, str]:
        """The wanted language that each of these codes is read as, for those that are wanted."""
        if codes not in self._known:
            try:
                labels = self._matched(codes, place)
            except SeveralVariants as error:
                raise self._refusal(error.wanted, error.variants, place) from None
            for code, label in labels.items():
                self.take(label, [code], place)
            self._known[codes] = labels
        return self._known[codes]

    def take(self, label: str, codes: Sequence[str], place: str) -> None:
        taken = self.taken.setdefault(label, [])
        for code in (code for code in codes if code not in taken):
            if other := next((c for c in taken if not languages.can_mix(c, code)), None):
                variants = sorted((other, code), key=lambda c: (c == label, c))
                raise self._refusal(label, variants, place)
            taken.append(code)

    def _refusal(self, label: str, variants: list[str], place: str) -> UserError:
        named = ",".join(variants[0] if code == label else code for code in self.wanted)
        return UserError(
            f"{place}: {label} may be {' or '.join(variants)}; {self._fix.format(named)}"
        )

    def _matched(self, codes: tuple[str, ...], place: str) -> dict[str, str]:
        labels = {code: code for code in codes if code in self.wanted}
        # A named variant chooses before a bare code, which then takes what is left.
        left = sorted((c for c in self.wanted if c not in labels), key=lambda c: c == base(c))
        for label in left:
            free = [code for code in codes if code not in labels]
            if not (code := languages.choose(label, free, self._any_script)):
                continue
            rivals = [c for c in left if c != base(c) and languages.choose(c, free) == code]
            if rivals[1:]:
                raise UserError(
                    f"{place}: has {code}, which may be {' or '.join(rivals)}; "
                    "name one of them in its source's `languages`"
                )
            labels[code] = label
        return labels


ASK_FOR_ONE = "choose with --langs {}, which is the source's `languages` in a config"


def stated_selection(wanted: Sequence[str]) -> Selection:
    """A user who says `zh-Hant` of a file that says only `zh` is believed."""
    return Selection(wanted, ASK_FOR_ONE, any_script=True)

"""A task is one form of data in one language, such as `text_en` or `split_de`."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from parallel_lm.config.mixture import MixtureConfig, Shares
from parallel_lm.errors import UserError
from parallel_lm.languages import ENGLISH
from parallel_lm.mixtures.protocols import PROTOCOLS
from parallel_lm.tokens.shards import PAIR_KINDS
from parallel_lm.tokens.store import Store

PARTS = ("english", "non_english", "parallel")
# Each form, and the kind of stored data that it presents.
FORMS = {kind: kind for kind in ("text", "translated", "code_switched")} | {
    name: protocol.kind for name, protocol in PROTOCOLS.items() if protocol.kind
}


class MixtureTask(NamedTuple):
    form: str
    language: str

    @classmethod
    def named(cls, name: str) -> "MixtureTask":
        form, language = name.rsplit("_", 1)
        return cls(form, language.replace(".", "-"))

    @property
    def name(self) -> str:
        """SeqIO allows no hyphen in a name, so the text of `pt-BR` is `text_pt.BR`."""
        return f"{self.form}_{self.language.replace('-', '.')}"

    @property
    def kind(self) -> str:
        return FORMS[self.form]

    @property
    def part(self) -> str:
        if self.kind in PAIR_KINDS:
            return "parallel"
        return "english" if self.language == ENGLISH else "non_english"

    @property
    def real_kind(self) -> str:
        """The real data that this task is, or stands in for."""
        return "pairs" if self.kind in PAIR_KINDS else "text"


def task_shares(
    shares: Shares, mixture: MixtureConfig, languages: Sequence[str]
) -> dict[MixtureTask, float]:
    """What a protocol makes of three shares. A form's languages each get the form's whole share,
    to be multiplied by `language_weight`."""
    forms = PROTOCOLS[mixture.protocol].form_shares(shares, mixture)
    total = shares.english + math.fsum(forms.values())
    if not total:
        raise UserError("mixture.shares: `discard` leaves nothing; give the other parts a share")
    tasks = {MixtureTask("text", ENGLISH): shares.english}
    tasks |= {MixtureTask(form, code): share for form, share in forms.items() for code in languages}
    return {task: share / total for task, share in tasks.items() if share > 0}


def language_weight(
    task: MixtureTask, languages: Sequence[str], mixture: MixtureConfig, store: Store | None
) -> float:
    """The task's part of its form. Synthetic forms follow the real data that they replace."""
    if task.language == ENGLISH:
        return 1.0
    weights: Mapping[str, float] = dict.fromkeys(languages, 1.0)
    if mixture.language_weights is not None:
        weights = {code: mixture.language_weights.get(code, 0) for code in languages}
    elif store is not None and len(languages) > 1:
        store.require(task.real_kind, task.language)
        tokens = {code: store.tokens(task.real_kind, code) for code in languages}
        largest = max(tokens.values())
        weights = {code: (n / largest) ** (1 / mixture.temperature) for code, n in tokens.items()}
    return weights[task.language] / math.fsum(weights.values())


def part_shares(weights: Mapping[str, float]) -> dict[str, float]:
    """Sums the weights of tasks, given by name, for each part."""
    return {
        part: math.fsum(w for name, w in weights.items() if MixtureTask.named(name).part == part)
        for part in PARTS
    }

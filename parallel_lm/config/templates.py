"""Checks and takes apart a template, which says how a text and its translation are written."""

import string
from typing import NamedTuple

TAGS = "tags"
NAMES = "{source_language}: {source}\n{target_language}: {target}"
FIELDS = ("source", "target", "source_language", "target_language")


class Wording(NamedTuple):
    """What a template puts around the two texts."""

    before: str
    between: str
    after: str


def wording(template: str, source_language: str, target_language: str) -> Wording:
    """Raises ValueError for a template that cannot be used."""
    names = {"source_language": source_language, "target_language": target_language}
    try:
        pieces = list(string.Formatter().parse(template))
    except ValueError:
        raise ValueError(f"{template!r} has a lone brace; write {{{{ or }}}} for a brace") from None
    parts, texts = [""], []
    for literal, field, specification, conversion in pieces:
        parts[-1] += literal
        if field is not None and (field not in FIELDS or specification or conversion):
            known = ", ".join(f"{{{name}}}" for name in FIELDS)
            raise ValueError(f"{template!r} has an unknown field {{{field}}}; it may have {known}")
        if field in names:
            parts[-1] += names[field]
        elif field is not None:
            texts.append(field)
            parts.append("")
    if texts != ["source", "target"]:
        raise ValueError(f"{template!r} needs one {{source}}, and after it one {{target}}")
    return Wording(*parts)


def checked(template: str, keywords: tuple[str, ...] = (TAGS,)) -> str:
    """Accepts one of `keywords`, or a valid template. A shell or YAML may leave `\\n` as two
    characters."""
    if template.strip().lower() in keywords:
        return template.strip().lower()
    if "{" not in template:
        raise ValueError(
            f"{template!r} is not {' or '.join(keywords)}, "
            "or a template with {source} and {target}"
        )
    template = template.replace("\\n", "\n").replace("\\t", "\t")
    wording(template, "", "")
    return template

"""From `data`, as a config writes it, to one language's records."""

import functools
import os
import re
from collections.abc import Iterator, Sequence
from typing import Any

import fsspec

from parallel_lm import languages
from parallel_lm.config.evaluation import LANGUAGE_FIELD
from parallel_lm.errors import UserError, suggestion
from parallel_lm.readers.benchmarks.records import Record, read_records
from parallel_lm.readers.hub import download
from parallel_lm.readers.lines import split_archive
from parallel_lm.runtime.files import expand_home, is_remote, local_matches, missing

# FLORES names one member of these macrolanguages, and FLORES+ has renamed Chinese and Tagalog.
_OTHER_SPELLINGS = {
    "ay": ["ayr_Latn"], "az": ["azj_Latn"], "et": ["ekk_Latn"], "fa": ["pes_Arab"],
    "ff": ["fuv_Latn"], "ku": ["kmr_Latn"], "lv": ["lvs_Latn"], "mg": ["plt_Latn"],
    "mn": ["khk_Cyrl"], "ne": ["npi_Deva"], "no": ["nob_Latn"], "om": ["gaz_Latn"],
    "or": ["ory_Orya"], "ps": ["pbt_Arab"], "qu": ["quy_Latn"], "sq": ["als_Latn"],
    "sw": ["swh_Latn"], "tl": ["fil_Latn", "fil"], "uz": ["uzn_Latn"], "yi": ["ydd_Hebr"],
    "zh": ["cmn_Hans"],
}  # fmt: skip


def records_at(location: str, language: str, columns: Sequence[str]) -> Iterator[Record]:
    if location.startswith("tfds:"):
        return _from_tfds(location.replace(LANGUAGE_FIELD, language))
    if archive := re.match(r".*?\.(tar|tar\.gz|tgz)(?=/|$)", location):
        raise UserError(f"{archive[0]}: a tar archive; unpack it, and name the files in it")
    codes = [language, languages.flores_code(language), *_OTHER_SPELLINGS.get(language, [])]
    codes += [code[:3] for code in codes[1:]]
    spelled = list(dict.fromkeys(location.replace(LANGUAGE_FIELD, code) for code in codes))
    find = _hub_files if location.startswith("hub:") else _files
    if not (files := next(filter(None, map(find, spelled)), None)):
        is_optional = len(spelled) > 1 and language != languages.ENGLISH
        fix = f", or leave {language} out of the config's or the benchmark's `languages`"
        split = " or split" * location.startswith("hub:")
        raise UserError(f"{missing(spelled[0])}{split}; check the name{fix * is_optional}")
    return (record for file in files for record in read_records(file, columns))


def _files(pattern: str) -> list[str]:
    system, path = fsspec.url_to_fs(pattern)
    if system.exists(split_archive(path)[0]):
        return [expand_home(pattern)]
    if not is_remote(pattern):
        return local_matches(pattern)
    return list(map(system.unstrip_protocol, sorted(system.glob(path))))


@functools.cache  # A suite names a split many times, and each look-up is a request.
def _hub_files(location: str) -> list[str]:
    """The Hub keeps a copy of each dataset in one layout, whatever its owner uploaded."""
    if not (parts := re.fullmatch(r"hub:([^/:]+/[^/:]+)(?:/([^/:]+))?:([^/:]+)", location)):
        raise UserError(f"{location}: write hub:OWNER/NAME/CONFIG:SPLIT")
    pattern = f"{parts[2] or 'default'}/{parts[3]}/*.parquet"
    folder = download(parts[1], [pattern], repo_type="dataset", revision="refs/convert/parquet")
    return sorted(map(os.fspath, folder.glob(pattern)))


def _from_tfds(location: str) -> Iterator[Record]:
    """Only what is already prepared: `tfds.load` would also look in Google's bucket."""
    if not (parts := re.fullmatch(r"tfds:(\w+(?:/[\w.-]+)?):(\w+)", location)):
        raise UserError(f"{location}: write tfds:NAME:SPLIT or tfds:NAME/CONFIG:SPLIT")
    from tensorflow_datasets.core import read_only_builder, registered

    name, split = parts.groups()
    try:
        builder = read_only_builder.builder_from_files(name)
    except registered.DatasetNotFoundError:
        raise UserError(
            f"{location}: not prepared; run `tfds build {name}`, or set TFDS_DATA_DIR"
        ) from None
    if split not in builder.info.splits:
        raise UserError(f"{location}: no such split; {suggestion(split, builder.info.splits)}")
    for number, example in enumerate(builder.as_dataset(split=split).as_numpy_iterator(), 1):
        yield Record(f"{location}:{number}", _plain(example))


def _plain(value: Any) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, dict):
        return {name: _plain(part) for name, part in value.items()}
    if isinstance(value, list):
        return list(map(_plain, value))
    return value.decode() if isinstance(value, bytes) else value

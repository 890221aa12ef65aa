"""A Hugging Face `tokenizer.json`: theirs to read, or ours to export."""

import functools
import json
from collections.abc import Sequence

import sentencepiece
import tokenizers
from tokenizers import decoders, models, processors

from parallel_lm import languages
from parallel_lm.errors import UserError
from parallel_lm.runtime.files import Path, PathLike, fingerprint, write_whole
from parallel_lm.tokens.tokenizer import SentencePieceTokenizer

TOKENIZER_JSON, SETTINGS_JSON = "tokenizer.json", "tokenizer_config.json"


class HuggingFaceTokenizer:
    def __init__(self, definition: str, settings: str) -> None:
        """Takes the texts of tokenizer.json and tokenizer_config.json."""
        self._files = {TOKENIZER_JSON: definition, SETTINGS_JSON: settings}
        self._backend = tokenizers.Tokenizer.from_str(definition)
        self._backend.no_truncation()
        self._backend.no_padding()
        self._backend.encode_special_tokens = True  # That is, encode them as the text they spell.
        self.vocab_size: int = self._backend.get_vocab_size()
        end = json.loads(settings).get("eos_token") or ""
        eos_id = self._backend.token_to_id(end["content"] if type(end) is dict else end)
        if eos_id is None:
            raise ValueError(f"{SETTINGS_JSON} needs an eos_token of the vocabulary")
        self.eos_id: int = eos_id
        framed = self._backend.encode("a")
        self.bos_id: int | None = framed.ids[0] if framed.special_tokens_mask[:1] == [1] else None

    @classmethod
    def load(cls, path: PathLike) -> "HuggingFaceTokenizer":
        files = (Path(path), Path(path).with_name(SETTINGS_JSON))
        for file in files:
            if not file.exists():
                raise UserError(f"{file}: no such file; transformers' save_pretrained writes it")
        try:
            return cls(*(file.read_bytes().decode("utf-8-sig") for file in files))
        except Exception as error:  # tokenizers raises plain Exception.
            raise UserError(f"{path}: not a usable tokenizer ({error!s:.200})") from None

    @classmethod
    def from_ours(cls, ours: SentencePieceTokenizer) -> "HuggingFaceTokenizer":
        """Gives the same ids for every text."""
        pieces = sentencepiece.SentencePieceProcessor(model_proto=ours.model)
        ids = range(ours.vocab_size)
        # With real spaces in the pieces, a text's own U+2581 falls back to bytes, as it does here.
        names = [name.replace("\u2581", " ") for name in pieces.id_to_piece(list(ids))]
        special = [id_ for id_ in ids if pieces.is_control(id_) or pieces.is_unknown(id_)]
        ranked = sorted(set(ids) - set(special), key=lambda id_: (-pieces.get_score(id_), id_))
        learned = dict.fromkeys(names[id_] for id_ in ranked if not pieces.is_byte(id_))
        splits = ((name[:cut], name[cut:]) for name in learned for cut in range(1, len(name)))
        merges = [(left, right) for left, right in splits if left in learned and right in learned]
        vocabulary = dict(zip(names, ids, strict=True))
        backend = tokenizers.Tokenizer(models.BPE(vocabulary, merges, byte_fallback=True))
        backend.add_special_tokens([names[id_] for id_ in special])
        backend.decoder = decoders.Sequence([decoders.ByteFallback(), decoders.Fuse()])
        start = names[ours.bos_id]
        backend.post_processor = processors.TemplateProcessing(
            single=f"{start} $A", special_tokens=[(start, ours.bos_id)]
        )
        settings = {
            "tokenizer_class": "PreTrainedTokenizerFast",
            "bos_token": start,
            "eos_token": names[ours.eos_id],
            "pad_token": names[pieces.pad_id()],
            "split_special_tokens": True,
            "clean_up_tokenization_spaces": False,
            "model_input_names": ["input_ids", "attention_mask"],
        }
        return cls(backend.to_str(), json.dumps(settings, indent=1))

    def save(self, folder: PathLike) -> None:
        for name, text in self._files.items():
            write_whole(Path(folder) / name, text)

    @functools.cached_property
    def fingerprint(self) -> str:
        return fingerprint(self._files[TOKENIZER_JSON], self.eos_id)

    def encode(self, text: str) -> list[int]:
        return self._backend.encode(text, add_special_tokens=False).ids

    def decode(self, ids: Sequence[int]) -> str:
        return self._backend.decode([int(id_) for id_ in ids])

    def tag_id(self, language: str) -> int:
        for id_, token in self._backend.get_added_tokens_decoder().items():
            if token.special and token.content == languages.tag(language):
                return id_
        raise UserError(f"the tokenizer has no tag for {language}; set translation.prompt=names")

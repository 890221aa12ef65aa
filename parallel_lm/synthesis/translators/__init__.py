"""The translators that `synthesize` can use: a model that we run, a command, or a server."""

from parallel_lm.config.components import SyntheticTextConfig
from parallel_lm.config.synthesis import TranslatorChoice
from parallel_lm.synthesis.translators.base import TextTranslator
from parallel_lm.synthesis.translators.command import CommandTranslator
from parallel_lm.synthesis.translators.model import ModelTranslator
from parallel_lm.synthesis.translators.server import ServerTranslator


def open_translator(choice: TranslatorChoice, config: SyntheticTextConfig) -> TextTranslator:
    """Neither a command nor a server is called yet, so finished work needs neither."""
    if choice.command:
        return CommandTranslator(choice.command)
    if choice.url:
        return ServerTranslator(choice, config.translation.max_tokens)
    return ModelTranslator(choice.name, config)

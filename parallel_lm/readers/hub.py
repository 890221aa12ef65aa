"""Files from the Hugging Face Hub, by way of its own cache."""

from typing import Any

from parallel_lm.errors import UserError
from parallel_lm.runtime.files import Path


def download(repository: str, patterns: list[str], **options: Any) -> Path:
    """The local folder that holds the repository's files that match."""
    import huggingface_hub
    from huggingface_hub import errors, utils

    utils.disable_progress_bars()
    try:
        folder = huggingface_hub.snapshot_download(repository, allow_patterns=patterns, **options)
    except (OSError, errors.HFValidationError) as error:
        cause = str(error).strip().split("\n")[0]
        raise UserError(
            f"{repository}: could not be fetched from the Hugging Face Hub ({cause:.100}); "
            "check the name, run `hf auth login` if it is gated, or name a local copy"
        ) from None
    return Path(str(folder))

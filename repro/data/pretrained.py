"""The pretrained text model's files, from the Hugging Face hub or a local folder."""

import os
from typing import Any

from repro.core.errors import DataError

CHECKPOINT = "distilbert/distilbert-base-uncased"
PADDING = 0


def model_location() -> str:
    return os.environ.get("REPRO_DISTILBERT") or CHECKPOINT


def fetch_model() -> None:
    """Bring the files into transformers' cache, and check that they load."""
    from transformers import AutoModel, AutoTokenizer

    for kind in (AutoTokenizer, AutoModel):
        from_hub(kind)


def from_hub(kind: Any, **options: Any) -> Any:
    """`kind.from_pretrained`, quietly, with an error that says what to fetch."""
    from transformers.utils import logging

    logging.set_verbosity_error()  # a fresh classification head is expected
    logging.disable_progress_bar()
    location = model_location()
    try:
        return kind.from_pretrained(location, **options)
    except (OSError, ValueError) as error:
        raise DataError(
            f"Cannot load {location}: {str(error).splitlines()[0]}\nFetch config.json, "
            f"model.safetensors and the tokenizer files from https://huggingface.co/{CHECKPOINT} "
            "into a folder, and name it in REPRO_DISTILBERT."
        ) from error

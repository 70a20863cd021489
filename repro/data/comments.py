"""CivilComments: the official WILDS set, and the five-identity subset of its test split."""

from __future__ import annotations

import functools
import hashlib
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from repro.core.errors import DataError
from repro.core.hashing import digest
from repro.core.lazy import np, pd, torch
from repro.data.datasets.civilcomments import FIVE_IDENTITIES, IDENTITIES
from repro.data.download import WILDS_FILE, WILDS_FOLDER, wilds_class
from repro.data.locate import obtain
from repro.data.mirrors import COMMENTS_FOLDER, read_comment_lines
from repro.data.parts import EvalSet
from repro.data.pretrained import PADDING, from_hub
from repro.data.sources import Source

_WILDS_SPLITS = {"train": "train", "validation": "val", "test": "test"}
# By a source's fingerprint, that of its identity columns. It is kept apart, as it is in no key.
_GROUPS = {"02f3bf1d7d55cbba": "7a308fa43f9bba29"}
TEXTS_AT_ONCE = 2048  # the tokeniser's own objects take a hundred times the memory of the ids
_CHARACTERS_PER_TOKEN = 100  # no word piece is longer, so cutting here only saves time


def text_id(text: str) -> str:
    return hashlib.sha256(" ".join(text.split()).encode()).hexdigest()[:16]


def open_with_wilds(table: Path) -> Any:
    """wilds' data set object for the official file, wherever that lies."""
    with tempfile.TemporaryDirectory() as root:
        folder = Path(root, WILDS_FOLDER)
        folder.mkdir()
        (folder / "RELEASE_v1.0.txt").touch()
        try:
            (folder / WILDS_FILE).symlink_to(table)
        except OSError:  # Windows, without the right to link
            (folder / WILDS_FILE).write_bytes(table.read_bytes())
        # wilds writes numbers into a text column, which pandas 3 allows only for object columns.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The 'future.infer_string' option")
            with pd.option_context("future.infer_string", False):
                return wilds_class()(root_dir=root)


def read_official(table: Path) -> pd.DataFrame:
    """Text, label, split and identities of every row, as wilds defines them."""
    wilds = open_with_wilds(table)
    texts = [wilds.get_input(row) for row in range(len(wilds))]
    texts = [
        text if isinstance(text, str) else "" if pd.isna(text) else str(text) for text in texts
    ]
    split_names = {number: name for name, number in wilds.split_dict.items()}
    frame = pd.DataFrame({"text_id": map(text_id, texts), "comment_text": texts})
    frame["toxic"] = wilds.y_array.numpy()
    frame["split"] = [split_names[number] for number in wilds.split_array]
    for identity in IDENTITIES:
        frame[identity] = wilds.metadata_array[:, wilds.metadata_fields.index(identity)].numpy()
    return frame


def five_groups(official: pd.DataFrame) -> pd.DataFrame:
    """Test comments that mention one of five identities; one row per text, none with two labels."""
    identities = list(FIVE_IDENTITIES)
    rows = official[(official["split"] == "test") & official[identities].any(axis=1)]
    rows = rows[rows.groupby("text_id")["toxic"].transform("nunique") == 1]
    merged = {"comment_text": "first", "toxic": "first", **dict.fromkeys(identities, "max")}
    return rows.groupby("text_id", as_index=False).agg(merged)


def fingerprint(frame: pd.DataFrame) -> str:
    rows = zip(map(text_id, frame["comment_text"]), map(int, frame["toxic"]), strict=True)
    return digest(sorted(rows))


def _fingerprint_of_groups(frame: pd.DataFrame) -> str:
    columns = (map(int, frame[identity]) for identity in FIVE_IDENTITIES)
    return digest(sorted(zip(frame["text_id"], *columns, strict=True)))


def _read_subset(path: Path) -> pd.DataFrame:
    frame = pd.read_csv(path, keep_default_na=False, dtype={"text_id": str, "comment_text": str})
    return frame[["text_id", "comment_text", "toxic", *FIVE_IDENTITIES]]


def _read_lines(folder: Path) -> pd.DataFrame:
    table = read_comment_lines(folder)
    return five_groups(table.assign(text_id=table["comment_text"].map(text_id)))


def layouts(source: Source) -> list[tuple[str, Callable[[Path], pd.DataFrame]]]:
    official = (WILDS_FILE, f"{WILDS_FOLDER}/{WILDS_FILE}")
    if source.name == "civilcomments":
        return [(place, read_official) for place in official]
    derived = [(place, lambda path: five_groups(read_official(path))) for place in official]
    return [(f"{source.name}.csv.gz", _read_subset), *derived, (COMMENTS_FOLDER, _read_lines)]


def _read_checked(source: Source, reader: Callable[[Path], pd.DataFrame], path: Path) -> Any:
    frame = reader(path)
    if len(frame) != source.rows:
        raise ValueError(f"it gives {len(frame):,} comments, and should give {source.rows:,}")
    if source.fingerprint and fingerprint(frame) != source.fingerprint:
        raise ValueError("its texts or labels differ from the study's")
    if not frame["text_id"].eq(frame["comment_text"].map(text_id)).all():
        raise ValueError("its ids are not its texts' hashes, and the ids decide the splits")
    if (groups := _GROUPS.get(source.fingerprint)) and _fingerprint_of_groups(frame) != groups:
        raise ValueError("its identity columns differ from the study's")
    return frame.sort_values(["text_id", "toxic"], ignore_index=True)


def read_comments(source: Source) -> pd.DataFrame:
    """The checked rows, in the order of their hashes."""
    return obtain(
        source,
        [
            (place, functools.partial(_read_checked, source, read))
            for place, read in layouts(source)
        ],
    )


def tokenise(texts: list[str], max_tokens: int) -> torch.Tensor:
    """Token ids, cut to `max_tokens` and padded to the longest."""
    from transformers import AutoTokenizer

    tokeniser, longest = from_hub(AutoTokenizer), 0
    tokens = np.full((len(texts), max_tokens), PADDING, np.int32)
    for start in range(0, len(texts), TEXTS_AT_ONCE):
        chunk = texts[start : start + TEXTS_AT_ONCE]
        encoded = tokeniser(
            [" ".join(text.split())[: max_tokens * _CHARACTERS_PER_TOKEN] for text in chunk],
            truncation=True,
            max_length=max_tokens,
            split_special_tokens=True,  # a comment that says [PAD] is text
            return_attention_mask=False,
        )
        for row, ids in enumerate(encoded["input_ids"], start):
            tokens[row, : len(ids)], longest = ids, max(longest, len(ids))
    return torch.from_numpy(tokens[:, :longest])


def encode(
    frame: pd.DataFrame, part: EvalSet
) -> tuple[torch.Tensor, torch.Tensor, dict[str, torch.Tensor]]:
    """Tokens, labels and identity masks of one split."""
    if "split" in frame:
        frame = frame[frame["split"] == _WILDS_SPLITS[part.role]]
    frame = frame.iloc[part.start : part.stop]
    if frame.empty:
        raise DataError(f"{part.source.name} has no {part.role} rows. Fetch the file again.")
    groups = {
        identity.lower(): torch.tensor(frame[identity].to_numpy() > 0)
        for identity in IDENTITIES
        if identity in frame
    }
    labels = torch.tensor(frame["toxic"].to_numpy(np.int64))
    return tokenise(frame["comment_text"].tolist(), part.max_tokens), labels, groups

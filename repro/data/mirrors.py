"""Second sources, for when an official host is down. Fingerprints make any source safe."""

from __future__ import annotations

import urllib.request
from pathlib import Path

from repro.core.lazy import pd
from repro.data.catalog import FIVE_IDENTITIES

HOST = "https://raw.githubusercontent.com/"
KMNIST = "Romchyk-S/KMNIST/ecd80b67f75335a59ff9f556520f896012fa7ff2/kmnist/"  # the authors' file
COMMENTS = (
    "justusmattern/synthtext/64be9a0e640858154c3bad116fea2cae47e02787/data/civilcomments/test/"
)
KMNIST_FILE, COMMENTS_FOLDER = "kmnist-test-imgs.npz", "civilcomments_by_identity"
_COMMENT_FILES = {
    (identity, toxic): f"{identity}_{'toxic' if toxic else 'neutral'}.txt"
    for identity in FIVE_IDENTITIES
    for toxic in (0, 1)
}
# source -> the path of each file at the host, by its place in the data folder
FILES = {
    "kmnist_test": {f"KMNIST/{KMNIST_FILE}": KMNIST + KMNIST_FILE},
    "civilcomments_five_groups": {
        f"{COMMENTS_FOLDER}/{name}": COMMENTS + name for name in _COMMENT_FILES.values()
    },
}


def fetch(name: str, scratch: Path) -> None:
    import http.client

    for place, path in FILES[name].items():
        (scratch / place).parent.mkdir(exist_ok=True)
        try:
            urllib.request.urlretrieve(HOST + path, scratch / place)
        except (OSError, http.client.HTTPException) as error:
            raise OSError(f"{HOST}{path} gave {error}") from error


def read_comment_lines(folder: Path) -> pd.DataFrame:
    """Test comments, one a line in a file for each identity and label, as the official table."""
    rows = [
        {"comment_text": line, "toxic": toxic, "split": "test", identity: 1}
        for (identity, toxic), name in _COMMENT_FILES.items()
        for line in (folder / name).read_bytes().decode().split("\n")
        if line.strip()
    ]
    table = pd.DataFrame(rows, columns=["comment_text", "toxic", "split", *FIVE_IDENTITIES])
    return table.fillna(0).astype(dict.fromkeys(FIVE_IDENTITIES, int))

import math

import pytest

from repro.core.errors import InputError
from repro.evaluation.scoring import score_files

PLAIN = "label,p0,p1\n0,0.9,0.1\n1,0.25,0.75\n1,0.6,0.4\n"
NLL = -(math.log(0.9) + math.log(0.75) + math.log(0.4)) / 3


def score(tmp_path, content, ood=None):
    for name, text in (("in.csv", content), ("out.csv", ood or "")):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    table = score_files(tmp_path / "in.csv", [tmp_path / "out.csv"] if ood else [])
    return {(row.eval_set, row.metric): row.value for row in table.itertuples()}


@pytest.mark.parametrize(
    "content",
    [
        PLAIN,
        PLAIN.replace(",", ";").replace(".", ","),
        PLAIN.replace(",", "\t").encode("utf-16"),
        PLAIN.replace(",", " "),
        PLAIN.replace(",", " , ").replace("\n", "\r\n").encode("utf-8-sig"),
        "My label predictions\n\n" + PLAIN.upper().replace("\n", "\n,,\n"),
        "sep=;\n" + PLAIN.replace(",", ";"),
        "# " + PLAIN,
        "label,p0,p1,file\n0,0.9,0.1,1.png\n1,0.25,0.75,2.png\n1,0.6,0.4,\n",
        ",p1,p0,label\n7,0.1,0.9,0.0\n8,7.5e-1,.25,1.0\n9,0.4,0.6,1.0\n",
        'id,cat,dog,Label\na,"0,9","0,1",Cat\nb,0.25,0.75,dog\nc,0.6,0.4,1\n',
        "label,1,2\n1,0.9,0.1\n2,0.25,0.75\n2,0.6,0.4\n",
    ],
)
def test_every_way_of_saving_gives_the_same_scores(tmp_path, content):
    scores = score(tmp_path, content)
    assert (scores["test", "nll"], scores["test", "accuracy"]) == pytest.approx((NLL, 2 / 3))


def test_an_ood_file_is_matched_by_column_name(tmp_path):
    scores = score(tmp_path, PLAIN, "P1;P0\n0,3;0,7\n0,5;0,5\n")
    assert (scores["ood", "auroc"], scores["ood", "confidence"]) == pytest.approx((5 / 6, 0.6))
    with pytest.raises(InputError, match="class columns"):
        score(tmp_path, PLAIN, "a,b\n0.5,0.5\n")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("label,a,b\n0,2.5,-1\n", "logits"),
        (PLAIN + "total,1.75,1.25\n", "from row 4.*totals"),
        ("label,a,b\n0,90,10\n", "per cent"),
        ("label,a,b\n0,90%,10%\n", "per cent"),
        ("label,a,b\n0,0,9,0,1\n", "decimal commas"),
        ("label,a,b\n0,,1\n0,1,0\n", "line 2, column a"),
        ("label,a,b\n2,0.5,0.5\n", "from 0 to 1"),
        ("label,a,a\n0,0.5,0.5\n", "two columns"),
        ("y,a,b\n0,0.5,0.5\n", "`label` column"),
        ("label,a,b\n", "no rows"),
        ("", "no header"),
        (b"PK\x03\x04\x00\x00", "not a text file"),
    ],
)
def test_a_faulty_file_is_explained(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        score(tmp_path, content)

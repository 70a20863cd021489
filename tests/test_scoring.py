import math

import pytest

from repro.core.errors import InputError
from repro.evaluation.scoring import score_files

PLAIN = "label,p0,p1\n0,0.9,0.1\n1,0.25,0.75\n1,0.6,0.4\n"
NLL = -(math.log(0.9) + math.log(0.75) + math.log(0.4)) / 3


def score(tmp_path, content, ood=None, classes=None):
    for name, text in (("in.csv", content), ("out.csv", ood or "")):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    table = score_files(tmp_path / "in.csv", [tmp_path / "out.csv"] if ood else [], 15, classes)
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
        "seed,label,p0,p1\n0,0,0.9,0.1\n0,1,0.25,0.75\n0,1,0.6,0.4\n",
        "seed,label,a,b\n0,0,0.9,0.1\n0,1,0.25,0.75\n0,1,0.6,0.4\n",
        "attempt,label,p0,p1\n0,0,0.9,0.1\n0,1,0.25,0.75\n0,1,0.6,0.4\n",
        "label,pred,confidence,a,b\n0,0,0.9,0.9,0.1\n1,1,0.75,0.25,0.75\n1,0,0.6,0.6,0.4\n",
        "label,walk,run\n0,0.9,0.1\n1,0.25,0.75\n1,0.6,0.4\n",
        "text,label,neg,pos\n#blessed day,neg,0.9,0.1\nnice,pos,0.25,0.75\n#1,pos,0.6,0.4\n",
        "label,P(1),P(0)\n0,0.1,0.9\n1,0.75,0.25\n1,0.4,0.6\n",
        "label,P(1),P(2)\n0,0.9,0.1\n1,0.25,0.75\n1,0.6,0.4\n",
        "label,prob_dog,prob_cat\ncat,0.1,0.9\ndog,0.75,0.25\ndog,0.4,0.6\n",
        "# " + PLAIN.replace(",", " "),
        "# label,p0,p1\n0.0e+00 9.0e-01 1.0e-01\n1 0.25 0.75\n1 0.6 0.4\n",
        '"label" "p0" "p1"\n"1" 0 0.9 0.1\n"2" 1 0.25 0.75\n"3" 1 0.6 0.4\n',
        "label,café,thé\ncafé,0.9,0.1\nthé,0.25,0.75\nthé,0.6,0.4\n".encode("cp1252"),
        PLAIN + "# a note\n#1,0.5,0.5\n",
        "label,1,2\n1,0.9,0.1\n2,0.25,0.75\n2,0.6,0.4\n",
    ],
)
def test_every_way_of_saving_gives_the_same_scores(tmp_path, content):
    scores = score(tmp_path, content)
    assert (scores["test", "nll"], scores["test", "accuracy"]) == pytest.approx((NLL, 2 / 3))


@pytest.mark.parametrize(
    ("content", "classes"),
    [
        ("label,age,a,b\n0,31,0.9,0.1\n1,47,0.25,0.75\n1,8,0.6,0.4\n", "a,b"),
        ("label,prob\n0,0.1\n1,0.75\n1,0.4\n", "0,prob"),
    ],
)
def test_the_classes_that_a_message_suggests_settle_it(tmp_path, content, classes):
    with pytest.raises(InputError, match=f"--classes {classes}"):
        score(tmp_path, content)
    scores = score(tmp_path, content, classes=classes.upper().split(","))
    assert scores["test", "nll"] == pytest.approx(NLL)
    with pytest.raises(InputError, match="Unknown column 'x'"):
        score(tmp_path, content, classes=["x", "y"])


def test_what_was_read_and_skipped_is_said(tmp_path, capsys):
    score(tmp_path, "label,seed,a,b\n0,3,0.9,0.1\n#1,3,0.5,0.5\n1,3,0.2,0.8\n")
    said = capsys.readouterr().err
    assert "2 rows; classes: a, b; ignored columns: seed; lines skipped as comments: 3" in said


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


@pytest.mark.parametrize(
    "content",
    [
        "label,True,False\n1,0.9,0.1\n0,0.1,0.9\n",
        "label,1.0,2.0,3.0\n1,0.8,0.1,0.1\n",
        "label,1,0\nTRUE,0.9,0.1\nfalse,0.1,0.9\n",
        "label,yes,no\n1,0.9,0.1\n0,0.1,0.9\n",
        "label,1,-1\n1.0,0.9,0.1\n-1.0,0.1,0.9\n",
        "label,prob_2.0,prob_1.0\n2,0.9,0.1\n1,0.1,0.9\n",
    ],
)
def test_a_label_with_the_value_of_a_columns_name_is_that_class(tmp_path, content):
    assert score(tmp_path, content)["test", "accuracy"] == 1


@pytest.mark.parametrize(
    ("rows", "line"),
    [
        ('a,0.9,0.1,"hello\nb,0.9,0.1,x', 2),
        ('a,0.9,0.1,x\na,0.9,0.1,"5 inch\nb,0.9,0.1,x\nb,0.9,0.1,7"\na,0.9,0.1,x\n', 3),
        ('a,0.9,0.1,x\n"a,0.9,0.1,x\n', 3),
    ],
)
def test_an_open_quote_is_named(tmp_path, rows, line):
    with pytest.raises(InputError, match=f"line {line}: a quote opens"):
        score(tmp_path, f"label,a,b,text\n{rows}")


def test_a_quoted_text_may_have_several_lines(tmp_path):
    content = 'label,a,b,text\na,0.9,0.1,"one,\ntwo, 3, ""four"""\nb,0.9,0.1,x\n'
    assert score(tmp_path, content)["test", "accuracy"] == 0.5


def test_a_tiny_probability_is_not_capped(tmp_path):
    scores = score(tmp_path, "label,a,b\nb,1,1e-100\n")
    assert scores["test", "nll"] == pytest.approx(230.2585093)

"""Records that a book's fork server parses before any page asks for them."""

from repro.core.files import PUBLISHED
from repro.runs.record import Record, parse_ahead


def test_no_two_readers_share_a_record_and_a_changed_file_is_parsed_again(tmp_path):
    content = next(PUBLISHED.glob("runs/map-*/record.json")).read_bytes()
    (path := tmp_path / "record.json").write_bytes(content)
    plain = Record.read(path)
    parse_ahead([b"damaged", content])
    first = Record.read(path)
    assert first == plain
    first.evaluations.clear()
    assert Record.read(path) == plain

    parse_ahead([content])
    plain.fit_seconds += 1
    path.write_bytes(plain.to_bytes())
    assert Record.read(path) == plain

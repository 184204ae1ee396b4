import pytest
from hypothesis import given
from hypothesis import strategies as st

from quatrope.hub_datasets.synthetic.annotated import read_marked, written_lines
from quatrope.language.names import BROADER, EXACT, match, match_all
from quatrope.language.quantities import read_length, read_number
from quatrope.language.spans import build_parse
from quatrope.language.spelling import respelled
from quatrope.language.tags import split_tag


@pytest.mark.parametrize(
    ("text", "metres"),
    [
        ("20 cm", 0.2),
        ("1,5m", 1.5),
        ("a metre", 1),
        ("half a meter", 0.5),
        ("a metre and a half", 1.5),
        ("two and a half feet", 0.762),
        ("five foot ten", 1.778),
        ("one point two metres", 1.2),
        ("1,200 mm", 1.2),
        ("three quarters of an inch", 0.01905),
        ("a couple of yards", 1.8288),
    ],
)
def test_lengths(text, metres):
    assert read_length(text) == pytest.approx(metres)


@given(st.text("0123456789 ./,'-mcftinhalquaerds\u00bd", max_size=20))
def test_no_text_breaks_a_number_or_a_tag(text):
    assert all(value is None or value >= 0 for value in (read_number(text), read_length(text)))
    assert split_tag(text)[1].isalnum() or not split_tag(text)[1]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("dock_door_02", ("dock door", "2")),
        ("bay twenty one", ("bay", "21")),
        ("pump P-102", ("pump", "p102")),
        ("pump p one oh two", ("pump", "p102")),
        ("number three winch", ("winch", "3")),
        ("rackB", ("rack", "b")),
        ("first aid kit", ("first aid kit", "")),
        ("one", ("one", "")),
    ],
)
def test_tags(text, expected):
    assert split_tag(text) == expected


def test_a_slip_is_put_right_and_a_word_is_not():
    labels = ["table", "sink", "forklift"]
    assert [respelled(word, labels) for word in ("tabel", "sync", "for clift", "cable")] == [*labels, None]
    assert match("cable", "table") < BROADER


@pytest.mark.parametrize(
    ("phrase", "expected"),
    [
        ("lorry", "truck"),
        ("something to put out a fire with", "fire extinguisher"),
        ("somewhere to wash my hand", "utility sink"),
        ("you spray this on flame", "fire extinguisher"),
        ("hand tool", "torque wrench"),
        ("harp", None),
    ],
)
def test_names_by_meaning(phrase, expected):
    labels = ("truck", "fire extinguisher", "utility sink", "torque wrench", "pallet", "door")
    fits = match_all(phrase, labels)
    assert (labels[fits.argmax()] if fits.max() >= BROADER else None) == expected and fits.max() < EXACT


def test_every_written_sentence_makes_a_tree_with_all_of_its_targets():
    for sentence in map(read_marked, written_lines()):
        parse = build_parse(sentence)
        targets = [parse.target, *parse.other_targets] if parse.target else []
        said = [span.text for span in sentence.spans if span.target]
        assert len(targets) == len(said)
        assert all(set(each.text.split()) & set(text.split()) for each, text in zip(targets, said, strict=True))

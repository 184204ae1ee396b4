import pytest

from quatrope.scenes.catalog import catalog_name, normalize, plural


@pytest.mark.parametrize(
    ("one", "many"),
    [
        ("canvas", "canvases"),
        ("lens", "lenses"),
        ("book shelf", "book shelves"),
        ("person", "people"),
        ("tote", "totes"),
    ],
)
def test_singulars_and_plurals(one, many):
    assert (normalize(one), normalize(many), plural(one)) == (one, one, many)


def test_a_name_with_no_singular_stays_and_its_saved_stem_finds_it():
    assert normalize("Clothes") == plural("clothes") == catalog_name("clothe") == "clothes"

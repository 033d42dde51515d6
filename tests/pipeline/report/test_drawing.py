"""Text in pictures."""

import pytest

from pipeline.report.drawing import caption, picture


@pytest.mark.filterwarnings("error")
@pytest.mark.pictures
def test_names_in_any_script_are_legible_and_distinct(tmp_path):
    with picture(tmp_path / "names.png", 3, 2) as figure:
        figure.subplots().set_xticks([0, 1, 2], names := [caption(each) for each in ("猫", "いぬ", "ⓐ ж")])
    assert len(set(names)) == 3

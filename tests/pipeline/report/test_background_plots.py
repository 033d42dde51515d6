"""Pictures that a second process draws."""

import psutil
import pytest

from pipeline.report import background
from pipeline.report.background import drawing_in_background, finish_pictures
from pipeline.report.plots import plot_importance

pytestmark = [pytest.mark.pictures, pytest.mark.slow]
COLUMNS = [{"column": "größe $x$", "importance": 0.4}, {"column": "age", "importance": 0.1}]


@pytest.fixture
def expected(tmp_path):
    plot_importance(COLUMNS, tmp_path / "here.png")
    return (tmp_path / "here.png").read_bytes()


def test_the_second_process_draws_the_same_picture_and_does_not_outlive_the_job(expected, tmp_path, monkeypatch):
    monkeypatch.setattr("pipeline.report.drawing.new_figure", None)  # so this process cannot have drawn it
    (tmp_path / "pipeline.py").write_text("raise ImportError")
    monkeypatch.chdir(tmp_path)
    before, path = psutil.Process().children(), tmp_path / "plots" / "there.png"
    with drawing_in_background():
        plot_importance(COLUMNS, path)
        assert [finish_pictures(), finish_pictures()] == [True, False]
    assert path.read_bytes() == expected
    assert psutil.Process().children() == before


def test_no_picture_is_lost_with_the_second_process(expected, tmp_path):
    before = set(psutil.Process().children())
    with drawing_in_background():
        (painter,) = set(psutil.Process().children()) - before
        plot_importance(COLUMNS, tmp_path / "a.png")
        painter.kill()
        plot_importance(COLUMNS, tmp_path / "b.png")
        finish_pictures()
    assert (tmp_path / "a.png").read_bytes() == (tmp_path / "b.png").read_bytes() == expected


def test_a_fault_in_a_picture_is_raised_in_the_job(tmp_path):
    with drawing_in_background():
        plot_importance([{}], tmp_path / "a.png")
        with pytest.raises(KeyError, match="importance"):
            finish_pictures()


def test_large_arguments_are_not_copied(expected, tmp_path, monkeypatch):
    monkeypatch.setattr(background, "MOST_SENT_BYTES", 10)
    with drawing_in_background():
        plot_importance(COLUMNS, tmp_path / "a.png")
        assert (tmp_path / "a.png").read_bytes() == expected

"""The job's own refusals."""

import sys

import pytest

from pipeline.commands.export import export
from pipeline.config.schema import Config
from pipeline.errors import ConfigError
from tests.pipeline.export.made_up import FIXTURES, fixture, stored

MODEL = str(FIXTURES["linear"])


def test_without_the_extra_only_onnx_is_refused(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ConfigError, match=r"pip install '\.\[onnx\]'"):
        export(MODEL, str(tmp_path / "m"), "onnx", Config())
    assert export(MODEL, str(tmp_path / "m"), "libsvm", Config())["status"] == "exported"


def test_an_unknown_format(tmp_path):
    with pytest.raises(ConfigError, match="'pmml' is not one of onnx, libsvm"):
        export(MODEL, str(tmp_path / "m"), "pmml", Config())


def test_the_model_is_not_replaced_by_its_export(tmp_path):
    folder = stored(fixture("linear")[0], tmp_path)
    with pytest.raises(ConfigError, match="would replace the input"):
        export(folder, f"{folder}/model.json", "onnx", Config())


def test_no_model_file_appears_without_its_range_file(tmp_path):
    (tmp_path / "m.range").mkdir()
    with pytest.raises(ConfigError, match=r"cannot write .*m\.range"):
        export(MODEL, str(tmp_path / "m"), "libsvm", Config())
    assert [each.name for each in tmp_path.iterdir()] == ["m.range"]

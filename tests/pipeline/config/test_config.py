import re

import pytest

from pipeline import secrets
from pipeline.config.loading import load_config
from pipeline.config.schema import all_keys
from pipeline.errors import ConfigError
from tests.samples import ROOT


def from_text(tmp_path, text, *overrides, encoding="utf-8"):
    (tmp_path / "nightly.yaml").write_text(text, encoding)
    return load_config([str(tmp_path / "nightly.yaml"), *overrides])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_yaml_guesses_no_types_and_overrides_win(tmp_path, encoding):
    text = "data:\r\n  label: no\r\n  exclude: [01, é]\r\n"
    text += "model: {tol: 1e-4, C: .inf, gamma: 2}\r\ncascade.max_rows: 1e4\r\ntune:\r\n"
    config = from_text(
        tmp_path, text, "model.gamma=", "data.id=a, b", "tune.grid.C=1,10", "data.train=k=1/[0-9]*", encoding=encoding
    )
    assert (config.data.label, config.data.exclude, config.data.id, config.data.train) == (
        "no",
        ["01", "é"],
        ["a", "b"],
        "k=1/[0-9]*",
    )
    assert (config.model.tol, config.model.C, config.model.gamma, config.cascade.max_rows) == (
        1e-4,
        float("inf"),
        "scale",
        10_000,
    )
    assert (config.tune.grid, config.mlflow.experiment, config.mlflow.model_name) == (
        {"C": ["1", "10"]},
        "nightly",
        "nightly",
    )


def test_text_pasted_from_a_web_page_may_have_no_break_spaces(tmp_path):
    config = from_text(tmp_path, "data:\n\xa0 label:\xa0a\xa0b\n")
    assert config.data.label == "a\xa0b"


def test_a_config_in_a_code_page_is_refused(tmp_path):
    with pytest.raises(ConfigError, match="UTF-8"):
        from_text(tmp_path, "data: {label: durée}", encoding="cp1252")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("model: {c: 1}", "did you mean model.C"),
        ("kernel: rbf", "did you mean model.kernel"),
        ("model: svm", "model is a section"),
        ("model: {C: nan}", "model.C"),
        ("model: {C: '1,5'}", "model.C"),
        ("model: {gamma: fast}", "model.gamma"),
        ("model: {gamma: 1, sigma: 1}", "not both"),
        ("data: {holdout: 1}", "data.holdout"),
        ("data: {features: [label]}", "data.label and data.features"),
        ("cluster: {workers: 2, address: 'tcp://127.0.0.1:1'}", "cluster.address"),
        ("cluster: {workers: 2, memory_limit: lots}", "cluster.memory_limit"),
        ("mlflow: {model_name: a/b}", "mlflow.model_name"),
        ("seed: 1\nseed: 2", "line 2.*twice"),
        ("model: {C: 1}\nmodel.C: 2", "twice"),
        ("model:\n\tC: 1", "line 2.*not tabs"),
        ("- a", "mapping"),
        ("seed: &a [*a]", "too deeply"),
        ("a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(9)), "limit"),
        pytest.param("#" * 5_000_000, "limit", id="huge"),
    ],
)
def test_a_bad_config_names_its_fault(tmp_path, text, message):
    with pytest.raises(ConfigError, match=message):
        from_text(tmp_path, text)


def test_the_docs_list_every_key_and_no_other():
    assert sorted(
        re.findall(
            r"^\| `([\w.]+)` \|",
            (ROOT / "docs" / "configuration.md").read_text().split("## Environment")[0],
            re.MULTILINE,
        )
    ) == sorted(all_keys())


def test_the_architecture_page_lists_every_package():
    listed = set(re.findall(r"^\| `([\w/]+)/` \|", (ROOT / "docs" / "architecture.md").read_text(), re.MULTILINE))
    assert listed == {
        str(path.parent.relative_to(ROOT))
        for top in ("svm_core", "pipeline")
        for path in (ROOT / top).glob("*/__init__.py")
    }


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("postgresql+psycopg2://me:p@ss@db/x", "postgresql+psycopg2://***@db/x"),
        ("s3://KEY:ab/cd@bucket/a.parquet", "s3://***@bucket/a.parquet"),
        ("https://token@host/x?sig=abc&b=1", "https://***@host/x?sig=***&b=1"),
        ("models:/name@champion at http://127.0.0.1:5000", "models:/name@champion at http://127.0.0.1:5000"),
    ],
)
def test_secrets_are_hidden(text, expected):
    assert secrets.redact(text) == expected

import pyarrow.parquet as pq
import pytest


@pytest.fixture
def convert_with_log(cli, tmp_path):
    """Runs the command on text or bytes. Gives the columns, or the error of a stop, and the log."""

    def call(content, *options, code=0):
        source, target = tmp_path / "in", tmp_path / "out.parquet"
        source.write_bytes(content.encode() if isinstance(content, str) else content)
        target.unlink(missing_ok=True)
        outcome = cli("convert", source, target, *options, code=code)
        assert set(tmp_path.iterdir()) == ({source} if code else {source, target})
        return outcome.error if code else pq.read_table(target).to_pydict(), " ".join(outcome.log.split())

    return call


@pytest.fixture
def convert(convert_with_log):
    return lambda *arguments, **options: convert_with_log(*arguments, **options)[0]

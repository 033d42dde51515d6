"""Outputs on S3 that are too large for one copy request."""

import io
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

import pandas as pd
import pyarrow as pa
import pytest

from pipeline.data import storage
from tests.samples import ROOT, frame_of, noisy, write

MODEL = ROOT / "tests" / "fixtures" / "format-2" / "regression"
LIMIT = 4000  # bytes in one copy request, where S3 allows 5 GiB


class SmallS3(BaseHTTPRequestHandler):
    """As much of S3 as writing and renaming a file need."""

    protocol_version = "HTTP/1.1"

    def handle_request(self):
        url = urlsplit(self.path)
        key, query = unquote(url.path).lstrip("/"), parse_qs(url.query, keep_blank_values=True)
        objects, parts, body = self.server.objects, self.server.parts, self.read_body()
        if self.command == "DELETE":
            objects.pop(key, None)
            self.answer(204)
        elif "uploads" in query:
            parts[key] = {}
            self.answer(200, b"<InitiateMultipartUploadResult><UploadId>1</UploadId></InitiateMultipartUploadResult>")
        elif "partNumber" in query:
            parts[key][int(query["partNumber"][0])] = body
            self.answer(200)
        elif "uploadId" in query:
            objects[key] = b"".join(part for _, part in sorted(parts.pop(key).items()))
            self.answer(200, b"<CompleteMultipartUploadResult><ETag>1</ETag></CompleteMultipartUploadResult>")
        elif "x-amz-copy-source" in self.headers:
            self.copy(unquote(self.headers["x-amz-copy-source"]).lstrip("/"), key)
        elif self.command == "PUT":
            objects[key] = body
            self.answer(200)
        elif "list-type" in query:
            self.answer(200, b"<ListBucketResult><KeyCount>0</KeyCount></ListBucketResult>")
        elif key not in objects:
            self.answer(404)
        elif "Range" in self.headers:
            self.read_range(objects[key])
        else:
            self.answer(200, objects[key])

    do_HEAD = do_GET = do_PUT = do_POST = do_DELETE = handle_request

    def copy(self, source, target):
        if len(self.server.objects[source]) > LIMIT:
            self.answer(400, b"<Error><Code>InvalidRequest</Code><Message>The source is too large</Message></Error>")
        else:
            self.server.objects[target] = self.server.objects[source]
            self.answer(200, b"<CopyObjectResult><ETag>1</ETag></CopyObjectResult>")

    def read_range(self, content):
        first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
        if first >= self.server.readable_bytes:
            self.answer(403, b"<Error><Code>AccessDenied</Code></Error>")
        else:
            self.answer(206, content[first : last + 1], {"Content-Range": f"bytes {first}-{last}/{len(content)}"})

    def read_body(self):
        if self.headers["Transfer-Encoding"] == "chunked":
            body = unchunked(self.rfile)
        else:
            body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        return unchunked(io.BytesIO(body)) if "aws-chunked" in self.headers.get("Content-Encoding", "") else body

    def answer(self, status, body=b"", headers=None):
        self.send_response(status)
        for name, value in ({"Content-Length": len(body), "ETag": '"1"'} | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


def unchunked(stream):
    body = b""
    while size := int(stream.readline().split(b";")[0], 16):
        body += stream.read(size)
        stream.readline()
    while stream.readline().strip():  # trailers
        pass
    return body


@pytest.fixture
def s3(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), SmallS3) as server:
        server.objects, server.parts, server.readable_bytes = {}, {}, float("inf")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL_S3", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setattr(storage, "MOST_COPIED_BYTES", LIMIT)
        monkeypatch.setattr(storage, "COPY_BYTES", LIMIT)
        yield server
        server.shutdown()


def files_of(s3):
    return {key: content for key, content in s3.objects.items() if not key.endswith("/")}


@pytest.mark.parametrize("rows", [10, 2000])
def test_an_output_of_any_size_takes_its_name(cli, s3, tmp_path, rows):
    source = write(frame_of(*noisy(rows, 3)), tmp_path / "in.parquet")
    cli("predict", MODEL, source, "s3://key:secret@bucket/out/scores.parquet")
    ((key, content),) = files_of(s3).items()
    assert key == "bucket/out/scores.parquet"
    assert (len(content) > LIMIT) == (rows > 10)
    assert len(pd.read_parquet(pa.BufferReader(content))) == rows


def test_a_copy_that_breaks_off_keeps_the_finished_output_and_leaves_no_part_of_it(cli, s3, tmp_path):
    s3.readable_bytes = LIMIT
    source = write(frame_of(*noisy(2000, 3)), tmp_path / "in.parquet")
    error = cli("predict", MODEL, source, "s3://key:secret@bucket/scores.parquet", code=2).error
    ((key, content),) = files_of(s3).items()
    assert f"kept as s3://{key}" in error
    assert len(pd.read_parquet(pa.BufferReader(content))) == 2000

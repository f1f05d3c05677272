"""S3 on loopback: a moto server, emptied before each test."""

import logging
import re
from dataclasses import dataclass, field
from typing import Any
from urllib.request import Request, urlopen

import pytest


@dataclass
class S3Double:
    url: str
    client: Any
    # Each request since the last `put`, as (method, path, Range header).
    requests: list = field(default_factory=list)
    # Who signed them, as (access key, region, session token).
    signers: set = field(default_factory=set)
    # A request whose path contains one of these keys is answered with that (status, error code).
    failures: dict = field(default_factory=dict)

    @property
    def config(self):
        """The `[aws]` section that reaches this server."""
        return f'[aws]\nregion = "us-east-1"\nendpoint_url = "{self.url}"\n'

    def put(self, url, content, **options):
        """Writes an object, and its bucket if that is new."""
        bucket, _, key = url.removeprefix("s3://").partition("/")
        self.client.create_bucket(Bucket=bucket)
        self.client.put_object(Bucket=bucket, Key=key, Body=content, **options)
        self.requests.clear()


@pytest.fixture(scope="session")
def s3_server():
    import threading

    import boto3
    from moto.server import DomainDispatcherApplication, create_backend_app
    from werkzeug.serving import make_server

    moto = DomainDispatcherApplication(create_backend_app)

    def application(environ, start_response):
        path = environ["PATH_INFO"]
        double.requests.append((environ["REQUEST_METHOD"], path, environ.get("HTTP_RANGE")))
        if scope := re.search(r"Credential=([^/]*)/\d+/([^/]*)", environ.get("HTTP_AUTHORIZATION", "")):
            double.signers.add((*scope.groups(), environ.get("HTTP_X_AMZ_SECURITY_TOKEN")))
        for part, (status, code) in double.failures.items():
            if part in path:
                start_response(f"{status} Error", [("Content-Type", "application/xml")])
                return [f"<Error><Code>{code}</Code><Message>{code}</Message></Error>".encode()]
        return moto(environ, start_response)

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = make_server("127.0.0.1", 0, application, threaded=True)
    url = f"http://127.0.0.1:{server.port}"
    double = S3Double(url, boto3.client("s3", endpoint_url=url, region_name="us-east-1"))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield double
    server.shutdown()


@pytest.fixture
def s3(s3_server):
    """An empty S3: `s3.put("s3://lake/a.avro", data)`, and `s3.config` for callisto.toml."""
    s3_server.failures.clear()
    urlopen(Request(f"{s3_server.url}/moto-api/reset", method="POST")).close()
    s3_server.requests.clear()
    return s3_server

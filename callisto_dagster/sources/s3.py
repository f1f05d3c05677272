"""Reading S3 with a boto3 client: paged listings, whole or ranged GETs, and errors that name the fix."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import IO, Any

from callisto_dagster.model.errors import ConfigError, SourceError, UnreachablePathError

_SCHEMES = ("s3://", "s3a://", "s3n://")
_SIGN_IN = "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or `profile` under [aws]."
_LATER = "It is tried again on the next refresh."
_NEXT_STEPS = {
    "NoSuchBucket": "Check the bucket's name.",
    "InvalidAccessKeyId": _SIGN_IN,
    "SignatureDoesNotMatch": _SIGN_IN,
    "ExpiredToken": "Renew the AWS credentials.",
    "PermanentRedirect": "Set the bucket's `region` under [aws].",
    "AuthorizationHeaderMalformed": "Set the bucket's `region` under [aws].",
    "InvalidObjectState": "It is archived, and Callisto never restores an object.",
}


@dataclass(frozen=True)
class S3Object:
    bucket: str
    key: str
    size: int
    # Changes with the content; it is not always an MD5.
    etag: str
    modified_at: datetime
    archived: bool = False

    @property
    def url(self) -> str:
        return f"s3://{self.bucket}/{self.key}"


@dataclass(frozen=True)
class Page:
    objects: list[S3Object]
    # The prefixes one level down, each ending in a slash.
    folders: list[str]


def is_s3(path: str) -> bool:
    return path.lower().startswith(_SCHEMES)


def split_url(url: str) -> tuple[str, str]:
    """The bucket, and the key or prefix."""
    bucket, _, key = url.partition("://")[2].partition("/")
    if not (is_s3(url) and bucket):
        raise ConfigError("not an S3 URL", place=url, next_step="Write it as s3://bucket/prefix.")
    return bucket, key.lstrip("/")


def list_objects(client: Any, url: str) -> Iterator[S3Object]:
    """The object that the URL names, or all in that folder and below: `logs` does not match `logs-old/`."""
    bucket, key = split_url(url)
    if named := find_object(client, bucket, key):
        yield named
    for page in list_pages(client, bucket, as_folder(key)):
        yield from page.objects


def as_folder(key: str) -> str:
    return key if key.endswith("/") or not key else f"{key}/"


def find_object(client: Any, bucket: str, key: str) -> S3Object | None:
    """The object with exactly this key. It is found by listing, which tells "absent" from "forbidden"."""
    if key == as_folder(key):
        return None
    first = next(list_pages(client, bucket, key, page_size=1))
    return next((found for found in first.objects if found.key == key), None)


def list_pages(
    client: Any, bucket: str, prefix: str, *, one_level: bool = False, page_size: int = 1000
) -> Iterator[Page]:
    """Each page is fetched when it is asked for. Folder markers are left out."""
    request = {"Bucket": bucket, "Prefix": prefix, "PaginationConfig": {"PageSize": page_size}}
    with s3_errors(f"s3://{bucket}/{prefix}", "s3:ListBucket on the bucket"):
        for page in client.get_paginator("list_objects_v2").paginate(
            **request, **({"Delimiter": "/"} if one_level else {})
        ):
            objects = [
                _object(bucket, entry) for entry in page.get("Contents", ()) if entry["Key"][-1] != "/"
            ]
            yield Page(objects, [entry["Prefix"] for entry in page.get("CommonPrefixes", ())])


def _object(bucket: str, entry: dict[str, Any]) -> S3Object:
    archived = entry.get("StorageClass") in ("GLACIER", "DEEP_ARCHIVE")
    return S3Object(bucket, entry["Key"], entry["Size"], entry["ETag"], entry["LastModified"], archived)


@contextmanager
def open_object(client: Any, found: S3Object, *, first_bytes: int | None = None) -> Iterator[IO[bytes]]:
    """The content as a stream, or only its start. It fails if the object was replaced after it was listed."""
    request = {"Bucket": found.bucket, "Key": found.key, "IfMatch": found.etag}
    if first_bytes and found.size:
        request["Range"] = f"bytes=0-{first_bytes - 1}"
    with s3_errors(found.url, "s3:GetObject on it, and kms:Decrypt if it is encrypted with KMS"):
        body = client.get_object(**request)["Body"]
        try:
            yield body
        finally:
            body.close()


def read_start(client: Any, found: S3Object, size: int) -> bytes:
    """The first `size` bytes, by a ranged GET."""
    with open_object(client, found, first_bytes=size) as body:
        return body.read()


@contextmanager
def s3_errors(url: str, permission: str) -> Iterator[None]:
    from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError, ParamValidationError

    try:
        yield
    except ClientError as error:
        details = error.response.get("Error", {})
        code = details.get("Code", "")
        denied = code in ("AccessDenied", "AllAccessDisabled", "403")
        next_step = f"Grant {permission}." if denied else _NEXT_STEPS.get(code, _LATER)
        problem = f"S3 answered {code}: {details.get('Message') or 'no reason given'}"
        raise (UnreachablePathError if denied else SourceError)(
            problem, place=url, next_step=next_step
        ) from None
    except NoCredentialsError:
        raise ConfigError("there are no AWS credentials", place=url, next_step=_SIGN_IN) from None
    except ParamValidationError:
        raise ConfigError("not a valid bucket name", place=url, next_step="Check the URL.") from None
    except BotoCoreError as error:
        next_step = f"Check the network and `endpoint_url` under [aws]. {_LATER}"
        raise SourceError(f"S3 cannot be reached: {error}", place=url, next_step=next_step) from None

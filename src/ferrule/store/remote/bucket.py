"""The few calls that are made to S3. boto3 finds the credentials, and does the retrying and paging."""

import errno
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import boto3
from boto3.s3.transfer import TransferConfig
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from ferrule.core.errors import FerruleError

SCHEME = "s3://"
REST_SECONDS = 1.0  # after the service has failed to answer, calls fail at once for so long
CONFIG = Config(
    retries={"mode": "standard", "total_max_attempts": 3},
    connect_timeout=3,
    read_timeout=30,
    max_pool_connections=32,
    request_checksum_calculation="when_required",  # many services do not know the newer checksums
    response_checksum_validation="when_required",
)
TRANSFERS = TransferConfig(multipart_threshold=64 << 20, multipart_chunksize=32 << 20, max_concurrency=4)
CONFLICTS = ("PreconditionFailed", "ConditionalRequestConflict")


class BucketError(OSError):
    """The service failed or refused. That says nothing about what is stored, so it must never pass for damage."""


class AbsentError(BucketError):
    pass


class ConflictError(BucketError):
    """The condition of a write did not hold."""


class Bucket:
    """The objects under one prefix."""

    def __init__(self, url: str, endpoint: str | None = None) -> None:
        self.name, _, prefix = url.removeprefix(SCHEME).partition("/")
        if not url.startswith(SCHEME) or not self.name:
            raise FerruleError(f"{url!r} is not like s3://bucket/prefix")
        self.prefix = f"{prefix.strip('/')}/".lstrip("/")
        self.url = f"{SCHEME}{self.name}/{self.prefix}".rstrip("/")
        self.failure: tuple[float, str] = (-REST_SECONDS, "")
        try:
            self.client = boto3.session.Session().client("s3", endpoint_url=endpoint, config=CONFIG)
        except (BotoCoreError, ValueError) as error:
            raise FerruleError(f"{self.url}: {error}") from error

    @contextmanager
    def calling(self, key: str) -> Iterator[dict[str, Any]]:
        """Yield the arguments that name an object."""
        when, reason = self.failure
        if time.monotonic() - when < REST_SECONDS:
            raise BucketError(errno.EIO, reason, self.url)
        try:
            yield {"Bucket": self.name, "Key": self.prefix + key}
        except ClientError as error:
            code = error.response.get("Error", {}).get("Code")
            kind = AbsentError if code == "NoSuchKey" else ConflictError if code in CONFLICTS else BucketError
            raise kind(errno.EIO, str(error), self.url) from error
        except BotoCoreError as error:
            self.failure = (time.monotonic(), str(error))
            raise BucketError(errno.EIO, str(error), self.url) from error

    def get(self, key: str) -> tuple[bytes, str]:
        """Return an object and its ETag."""
        with self.calling(key) as named:
            answer = self.client.get_object(**named)
            return answer["Body"].read(), answer["ETag"]

    def tag_of(self, key: str) -> str:
        with self.calling(key) as named:
            return self.client.head_object(**named)["ETag"]

    def get_range(self, key: str, start: int, end: int) -> bytes:
        with self.calling(key) as named:
            return self.client.get_object(**named, Range=f"bytes={start}-{end - 1}")["Body"].read()

    def put(self, key: str, data: bytes) -> None:
        with self.calling(key) as named:
            self.client.put_object(**named, Body=data)

    def upload(self, key: str, file: BinaryIO) -> None:
        with self.calling(key) as named:
            self.client.upload_fileobj(file, **named, Config=TRANSFERS)

    def swap(self, key: str, data: bytes, tag: str | None) -> str:
        """Write only if the object has this ETag or, given None, does not exist. Return the new one."""
        with self.calling(key) as named:
            condition: dict[str, Any] = {"IfMatch": tag} if tag else {"IfNoneMatch": "*"}
            return self.client.put_object(**named, **condition, Body=data)["ETag"]

    def delete(self, key: str) -> None:
        with self.calling(key) as named:
            self.client.delete_object(**named)

    def names_in(self, folder: str) -> list[str]:
        with self.calling(folder) as named:
            pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=self.name, Prefix=named["Key"])
            return [found["Key"].removeprefix(named["Key"]) for page in pages for found in page.get("Contents", [])]

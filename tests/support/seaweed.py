"""A real S3 service: SeaweedFS, on loopback, with its telemetry off."""

import json
import subprocess
from pathlib import Path

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from tests.support.cache import free_ports, wait_until
from tests.support.macho import conda_environment

BUCKET = "builds"
CREDENTIALS = {"accessKey": "test-key", "secretKey": "test-secret"}
PORT_FLAGS = [f"-{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]


class Seaweed:
    def __init__(self, folder):
        self.folder = folder
        self.process = None
        self.ports = dict(zip(PORT_FLAGS, free_ports(len(PORT_FLAGS)), strict=True))
        self.endpoint = f"http://127.0.0.1:{self.ports['-s3.port']}"
        self.environment = {
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_ACCESS_KEY_ID": CREDENTIALS["accessKey"],
            "AWS_SECRET_ACCESS_KEY": CREDENTIALS["secretKey"],
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_CONFIG_FILE": str(folder / "none"),
            "AWS_SHARED_CREDENTIALS_FILE": str(folder / "none"),
        }
        identity = {"name": "tests", "credentials": [CREDENTIALS], "actions": ["Admin", "Read", "Write", "List"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))

    def start(self):
        """Call this with `environment` in force."""
        command = [conda_environment("seaweedfs", "seaweedfs") / "bin/weed", "server", "-s3", "-dir=."]
        command += ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-s3.port.iceberg=0"]
        command += ["-s3.config=s3.json", "-s3.localSocket=s3.sock", "-filer.localSocket=filer.sock"]
        command += ["-master.volumeSizeLimitMB=200", "-volume.max=50", "-volume.minFreeSpace=0"]
        command += ["-volume.preStopSeconds=0", "-master.peers=none", "-master.electionTimeout=300ms"]
        command += [f"{flag}={port}" for flag, port in self.ports.items()]
        with open(self.folder / "log", "ab") as log:
            self.process = subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log)
        config = Config(retries={"total_max_attempts": 1})
        self.client = boto3.session.Session().client("s3", endpoint_url=self.endpoint, config=config)
        wait_until(self.takes_writes)

    def takes_writes(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()
        try:
            if not self.client.list_buckets()["Buckets"]:
                self.client.create_bucket(Bucket=BUCKET)
            for _ in range(3):  # the first gets through, and then it stalls for some seconds while it makes volumes
                self.client.put_object(Bucket=BUCKET, Key="ready", Body=bytes(100_000))
        except (BotoCoreError, ClientError):
            return False
        return True

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()
        for flag, port in self.ports.items():  # it leaves a socket for each, and has no flag to put them elsewhere
            if flag.endswith(".port"):
                Path(f"/tmp/seaweedfs-{flag[1:].removesuffix('.port')}-grpc-{port}.sock").unlink(missing_ok=True)

    def sizes(self, url):
        prefix = url.removeprefix(f"s3://{BUCKET}/") + "/"
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=BUCKET, Prefix=prefix)
        return {found["Key"]: found["Size"] for page in pages for found in page.get("Contents", [])}

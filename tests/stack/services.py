"""The Compose file's services as processes on loopback, from its own commands, settings and health checks."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.ports import free_port
from tests.processes import Processes, listening, wait_until
from tests.samples import ROOT

PROGRAMS = Path(os.environ.get("STACK_BIN", ROOT / ".stack" / "bin"))


def compose_config():
    command = [PROGRAMS / "docker-compose", "--profile", "*", "--env-file", os.devnull, "config", "--format", "json"]
    return json.loads(subprocess.check_output(command, cwd=ROOT))


class Stack(Processes):
    def __init__(self):
        super().__init__(Path(tempfile.mkdtemp(prefix="svm-stack-")))
        self.folder.chmod(0o755)
        self.services = compose_config()["services"]
        self.ports = {port: free_port() for port in (5432, 8333, 5000, 5001, 8786, 8787, 8790)}

    def __exit__(self, *_):
        super().__exit__()
        shutil.rmtree(self.folder, ignore_errors=True)

    def local(self, text):
        text = re.sub(rf"\b({'|'.join(self.services)}):(?=\d)", "127.0.0.1:", text).replace("0.0.0.0", "127.0.0.1")
        return re.sub(r"(?<=[:=])\d{4}\b", lambda found: str(self.ports.get(int(found[0]), found[0])), text)

    def environment(self, service):
        own = {key: self.local(value) for key, value in self.services[service]["environment"].items()}
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"], str(PROGRAMS)])
        return os.environ | own | {"PATH": path, "SVM_PIPELINE_HOME": str(self.folder / "state")}

    def run(self, service, *extra, before=()):
        words = [*(self.services[service].get("entrypoint") or []), *self.services[service]["command"]]
        return self.start(*before, *map(self.local, words), *extra, env=self.environment(service))

    def healthy(self, service, process):
        check = [self.local(word) for word in self.services[service]["healthcheck"]["test"][1:]]
        port = int(re.search(r"(?:127.0.0.1:|--port=)(\d+)", " ".join(check))[1])
        wait_until(lambda: listening(port), process)  # each check is a process, so polling by them fills a core
        if check[0] == "wget" and not shutil.which("wget"):
            check = ["python", "-c", f"import urllib.request as r; r.urlopen({check[-1]!r})"]
        wait_until(
            lambda: not subprocess.run(check, env=self.environment(service), capture_output=True).returncode, process
        )
        return process

    def up(self, service):
        return self.healthy(service, self.run(service))

    def postgres(self):
        """What the image's entry point does."""
        settings, data = self.services["postgres"]["environment"], self.folder / "postgres"
        data.mkdir()
        (data / "password").write_text(settings["POSTGRES_PASSWORD"])
        programs, user = PROGRAMS, {}
        if os.geteuid() == 0:  # PostgreSQL refuses root, and another user may not be able to enter the checkout
            user = {"user": 65534, "group": 65534, "extra_groups": []}
            os.chown(data, 65534, 65534)
            if not all(parent.stat().st_mode & 1 for parent in PROGRAMS.resolve().parents):
                programs = Path(shutil.copytree(PROGRAMS.parent, self.folder / "programs", symlinks=True)) / "bin"
        login, port = ["--username", settings["POSTGRES_USER"]], str(self.ports[5432])
        create = [
            programs / "initdb",
            data / "data",
            *login,
            "--pwfile",
            data / "password",
            "--auth",
            "scram-sha-256",
            "-E",
            "UTF8",
            "--locale",
            "C",
        ]
        subprocess.run(create, check=True, capture_output=True, cwd=data, **user)
        self.healthy(
            "postgres",
            self.start(programs / "postgres", "-D", data / "data", "-h", "127.0.0.1", "-p", port, "-k", "", **user),
        )
        command = [programs / "createdb", "-h", "127.0.0.1", "-p", port, *login, settings["POSTGRES_DB"]]
        subprocess.run(command, check=True, env=os.environ | {"PGPASSWORD": settings["POSTGRES_PASSWORD"]})

    def s3(self):
        (data := self.folder / "s3").mkdir()
        inner = [
            f"-{part}.port{kind}={free_port()}" for part in ("master", "volume", "filer") for kind in ("", ".grpc")
        ]
        self.healthy(
            "s3", self.run("s3", f"-dir={data}", *inner, f"-s3.port.grpc={free_port()}", before=[PROGRAMS / "weed"])
        )
        self.run("buckets").finish()

    def worker(self):
        self.ports[8790] = free_port()
        worker = self.healthy("worker", self.run("worker", "--host=127.0.0.1"))
        worker.wait_for_log("Registered to")
        return worker

"""Starting a model server, and talking to it."""

from contextlib import closing
from http.client import HTTPConnection

import psutil
from prometheus_client.parser import text_string_to_metric_families

from tests.ports import free_port
from tests.processes import PATIENCE, http, listening, wait_until
from tests.samples import ROOT

LDA = ROOT / "tests" / "fixtures" / "format-1" / "lda"


def start(processes, *arguments):
    server = processes.job("serve", *arguments, "--port", port := free_port())
    wait_until(lambda: listening(port), server)
    return server, port


def connect(port):
    return closing(HTTPConnection("127.0.0.1", port, timeout=PATIENCE))


def exchange(connection, body, path="/invocations"):
    connection.request("POST", path, body, {"Content-Type": "application/json"})
    answer = connection.getresponse()
    return answer.status, answer.getheader("X-Model-Version"), answer.read()


def metrics(port):
    families = text_string_to_metric_families(http(port, "/metrics")[1])
    return {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}


def alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False

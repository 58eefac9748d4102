"""A throwaway Label Studio on loopback, and the few of its routes that the cases use."""

import json
import os
import secrets
import subprocess
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection

from tests.support import free_port, wait_until

PEOPLE = ("ann", "bob", "cy")
_OFFLINE = {
    "COLLECT_ANALYTICS": "false",
    "LATEST_VERSION_CHECK": "false",
    "SENTRY_DSN": "",
    "FRONTEND_SENTRY_DSN": "",
    "FEATURE_FLAGS_OFFLINE": "true",
    "SSRF_PROTECTION_ENABLED": "false",  # lets its webhooks reach loopback
    "WEBHOOK_TIMEOUT": "30",  # a busy machine must not look like a lost webhook
}


class LabelStudio:
    def __init__(self):
        self.port, self.token = free_port(), secrets.token_hex(20)
        self.users = {}

    def fetch(self, method, path, body=None):
        headers = {"Authorization": f"Token {self.token}", "Content-Type": "application/json"}
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=120)) as connection:
            connection.request(method, path, None if body is None else json.dumps(body), headers)
            response = connection.getresponse()
            text = response.read().decode()
        assert response.status < 300, f"{method} {path}: {response.status} {text[:500]}"
        return text

    def call(self, method, path, body=None):
        return json.loads(self.fetch(method, path, body) or "null")

    def is_up(self):
        with suppress(ConnectionError):
            return self.fetch("GET", "/health")


@contextmanager
def label_studio(program, directory):
    """Run the `label-studio` program, with its data and log in `directory`, for the length of a block."""
    server = LabelStudio()
    home = {"PATH": os.environ["PATH"], "HOME": str(directory), "LABEL_STUDIO_BASE_DATA_DIR": str(directory)}
    command = [program, "start", "--no-browser", "--internal-host", "127.0.0.1", "--port", str(server.port)]
    command += ["--username", "owner@example.com", "--password", secrets.token_hex(12)]
    command += ["--user-token", server.token, "--enable-legacy-api-token"]
    log = directory / "label-studio.log"
    with log.open("wb") as output, subprocess.Popen(command, env=home | _OFFLINE, stdout=output, stderr=output) as run:
        try:
            wait_until(lambda: run.poll() is not None or server.is_up(), "Label Studio to start", timeout=600)
            assert run.poll() is None, log.read_text()[-3000:]
            for name in PEOPLE:
                user = server.call("POST", "/api/users/", {"username": name, "email": f"{name}@example.com"})
                server.users[name] = user["id"]
            yield server
        finally:
            run.kill()


class Project:
    """A new project whose webhooks go to `urls`."""

    def __init__(self, server, title, config, urls, headers):
        self.server = server
        self.id = server.call("POST", "/api/projects", {"title": title, "label_config": config})["id"]
        for url in urls:
            server.call("POST", "/api/webhooks/", {"project": self.id, "url": url, "headers": headers})

    def task(self, text, **data):
        return self.server.call("POST", "/api/tasks/", {"project": self.id, "data": {"text": text} | data})["id"]

    def import_task(self, text, annotations):
        """Import a task with its annotations, each a person (or `None`) and a result."""
        given = [
            {"result": result} | ({"completed_by": self.server.users[who]} if who else {})
            for who, result in annotations
        ]
        task = {"data": {"text": text}, "annotations": given}
        return self.import_tasks([task])[0]

    def import_tasks(self, tasks):
        return self.server.call("POST", f"/api/projects/{self.id}/import?return_task_ids=true", tasks)["task_ids"]

    def annotate(self, task, who, *result, **fields):
        body = {"completed_by": self.server.users[who], "result": result} | fields
        return self.server.call("POST", f"/api/tasks/{task}/annotations/", body)["id"]

    def edit(self, annotation, *result):
        self.server.call("PATCH", f"/api/annotations/{annotation}/", {"result": result})

    def predict(self, task, *result):
        self.server.call("POST", "/api/predictions/", {"task": task, "result": result, "model_version": "m1"})

    def act(self, action, *tasks):
        """Run an action of the data manager on some tasks."""
        selected = {"selectedItems": {"all": False, "included": tasks}}
        self.server.call("POST", f"/api/dm/actions?id={action}&project={self.id}", selected)

    def export(self, form):
        return self.server.fetch("GET", f"/api/projects/{self.id}/export?exportType={form}&download_all_tasks=true")

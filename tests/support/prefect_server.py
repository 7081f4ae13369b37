"""A real Prefect server on loopback, started as the manual says."""

import json
import subprocess
from contextlib import suppress

import requests

from tests.support.guides import Guide
from tests.support.processes import environment, free_port, start, wait_until


class PrefectServer:
    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        self.url = f"http://127.0.0.1:{self.port}/api"

    def __enter__(self):
        guide = Guide("docs/flows.md", None, None)
        guide.stand_ins = {"4200": self.port}
        command, _export = guide.commands("Keep runs")
        env = environment(self.folder, PREFECT_SERVER_UI_ENABLED="false", PREFECT_SERVER_REGISTER_BLOCKS_ON_START="0")
        self.process = start(env, *command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        try:
            wait_until(self._answers)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def _answers(self):
        assert self.process.poll() is None, "the server did not start"
        with suppress(requests.RequestException):
            return requests.get(f"{self.url}/health", timeout=5).ok
        return False

    def read(self, kind, **filters):
        response = requests.post(f"{self.url}/{kind}/filter", json=filters, timeout=60)
        assert response.ok, response.text
        return response.json()

    def flow_runs(self, name, folder):
        runs = self.read("flow_runs", flows={"name": {"any_": [name]}})
        return [run for run in runs if run["parameters"]["folder"] == str(folder)]

    def task_states(self, flow_run):
        runs = self.read("task_runs", flow_runs={"id": {"any_": [flow_run["id"]]}})
        return {(run["name"], run["state_type"]) for run in runs}

    def table(self, flow_run):
        """The rows of the run's one table."""
        artifacts = self.read("artifacts", flow_runs={"id": {"any_": [flow_run["id"]]}})
        (artifact,) = (one for one in artifacts if one["type"] == "table")
        return json.loads(artifact["data"])

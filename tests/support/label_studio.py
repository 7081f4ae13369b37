"""A real Label Studio behind `geoexam review serve`, and fixture accounts that work in it."""

import io
import json
import re
from contextlib import contextmanager

import numpy as np
import requests
from PIL import Image

from tests.support.processes import environment, start

PASSWORD = "fixture-password-1"


class Server:
    def __init__(self, workspace, port):
        self.workspace, self.port, self.url = workspace, port, f"http://127.0.0.1:{port}"

    def start(self, command=("geoexam", "review", "serve")):
        options = ["--json", "--port", self.port, "-C", self.workspace]
        self.process = start(environment(self.workspace.parent), *command, *options)
        lines = []
        while (line := self.process.stdout.readline()) not in ("}\n", ""):
            lines.append(line)
        assert line, self.process.stderr.read()
        self.access = json.loads("".join([*lines, line]))
        return self

    def stop(self):
        self.process.terminate()
        self.process.communicate()

    def call(self, method, path, token=None, **options):
        headers = {"Authorization": f"Token {token or self.access['token']}"}
        response = requests.request(method, self.url + path, headers=headers, timeout=300, **options)
        assert response.ok, response.text[:500]
        return response.json() if response.content else None

    def tasks(self, project):
        return self.call("GET", "/api/tasks/", params={"project": project, "fields": "all", "page_size": 1000})["tasks"]

    def sign_up(self, email, invitation=None):
        """Returns the new account's token, or None if it is turned away."""
        session, address = requests.Session(), invitation or self.access["invitation"]
        form = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', session.get(address, timeout=60).text)
        fields = {"email": email, "password": PASSWORD, "how_find_us": "Other", "elaborate": "fixture"}
        session.post(address, fields | {"csrfmiddlewaretoken": form and form[1]}, timeout=60)
        response = session.get(f"{self.url}/api/current-user/token", timeout=60)
        return response.json()["token"] if response.ok else None

    def annotate(self, task, token=None, seconds=None, **form):
        annotation = {"result": results(**form), "lead_time": seconds}
        return self.call("POST", f"/api/tasks/{task['id']}/annotations/", token, json=annotation)


def results(**form):
    """What the screen would send for these values of its controls."""
    found = []
    for name, value in form.items():
        kind = "rectangle" if isinstance(value, dict) else "textarea" if name in _TEXTS else "choices"
        value = value if kind == "rectangle" else {"text" if kind == "textarea" else "choices": [value]}
        found.append({"from_name": name, "to_name": "picture", "type": kind, "value": value})
    return found


_TEXTS = ("comment", "stem", "count", "text")


@contextmanager
def logged_in(browser, url, email, password=PASSWORD):
    """A desk whose page can reach `url` and nothing else."""
    context = browser.new_context(viewport={"width": 1280, "height": 800}, ignore_https_errors=True)
    context.route(lambda address: not address.startswith(url), lambda route: route.abort())
    page = context.new_page()
    page.set_default_timeout(40_000)
    page.goto(f"{url}/user/login/")
    page.fill("#email", email)
    page.fill("#password", password)
    page.press("#password", "Enter")
    page.wait_for_url(lambda address: "/login" not in address)
    try:
        yield Desk(page, url)
    finally:
        context.close()


class Desk:
    """A reviewer at the labelling screen."""

    def __init__(self, page, url):
        self.page, self.url = page, url

    def open(self, project, view="labeling=1"):
        self.page.goto(f"{self.url}/projects/{project}/data?{view}")
        return self.next()

    def next(self, after=None):
        """The id on the screen, once another than `after` is there with its pictures."""
        self.page.wait_for_function(_READY, arg=after)
        return self.page.inner_text(".id").split()[-1]

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def write(self, text, end="Enter"):
        """In the next field, by keyboard alone."""
        self.press("Tab")
        self.page.keyboard.insert_text(text)
        self.press(end)

    def says(self, text):
        return text in self.page.inner_text(".screen")

    def refusal(self):
        """What the screen says to a submission that it does not take."""
        self.press("Control+Enter")
        said = self.page.inner_text(".ant-modal-confirm-content")
        self.page.wait_for_function("document.activeElement.closest('.ant-modal')")
        self.press("Escape")
        self.page.wait_for_selector(".ant-modal-confirm-content", state="hidden")
        return said

    def submit(self):
        with self.page.expect_response(lambda one: one.request.method == "POST" and "/annotations" in one.url) as sent:
            self.press("Control+Enter")
        assert sent.value.ok

    def drag(self, box):
        """Draws a box, given from 0 to 1, on the square picture that is in sight."""
        frame = self.page.locator(".shown canvas:visible").first.bounding_box()
        side = min(frame["width"], frame["height"])
        self.page.mouse.move(frame["x"] + box[0] * side, frame["y"] + box[1] * side)
        self.page.mouse.down()
        self.page.mouse.move(frame["x"] + box[2] * side, frame["y"] + box[3] * side, steps=3)
        self.page.mouse.up()

    def seen(self, number=0):
        """The pixels that are on the screen in an image's place, or in that of the square picture to draw on."""
        frame = self.page.locator(".shown :is(.view, canvas):visible").nth(number).bounding_box()
        side = min(frame["width"], frame["height"])
        shot = self.page.screenshot(clip=frame | {"width": side, "height": side})
        return np.asarray(Image.open(io.BytesIO(shot)).convert("RGB"))


def likeness(one, other):
    """The correlation of two pictures of any size, when both are made small."""
    small = (np.asarray(Image.fromarray(each).resize((48, 48), Image.Resampling.BOX)) for each in (one, other))
    return np.corrcoef(*(each.ravel() for each in small))[0, 1]


_READY = """after => {
    const id = document.querySelector('.screen .id');
    if (!id || id.innerText.endsWith(after)) return false;
    const drawn = document.querySelectorAll('.first, .second');
    const layers = [...document.querySelectorAll('.view [style]')];
    const loaded = one => Object.assign(new Image(), {src: one.style.backgroundImage.slice(5, -2)}).naturalWidth;
    const inked = one => one.width && one.getContext('2d').getImageData(9, 9, 1, 1).data[3];
    const painted = one => [...one.querySelectorAll('canvas')].some(inked);
    return [...drawn].every(painted) && layers.every(loaded) && drawn.length + layers.length;
}"""

"""One small way to drive a page in Chromium, through Playwright, and in Firefox, through Marionette."""

import base64
import json
import time

PAPER_CM = {"A4": (21.0, 29.7), "Letter": (21.59, 27.94)}
_PATIENCE_S = 60


class ChromiumTab:
    def __init__(self, page):
        self.page = page
        self.evaluate, self.fill, self.click = page.evaluate, page.fill, page.click

    def resize(self, width):
        self.page.set_viewport_size({"width": width, "height": 800})

    def download(self, button):
        with self.page.expect_download() as started:
            self.click(button)
        return started.value.suggested_filename, started.value.path().read_bytes()

    def pdf(self, paper):
        return self.page.pdf(format=paper)


class FirefoxTab:
    """Its window is never narrower than 500 pixels, which still has the phone's layout."""

    def __init__(self, marionette, downloads):
        self.marionette, self.downloads = marionette, downloads

    def evaluate(self, function, argument=None):
        script = f"return JSON.stringify(({function})(arguments[0]) ?? null)"
        return json.loads(self.marionette.execute_script(script, [argument], sandbox=None))

    def fill(self, selector, text):
        field = self.marionette.find_element("css selector", selector)
        field.clear()
        field.send_keys(text or " \ue003")  # a space and a backspace, as clearing alone is no input

    def click(self, selector):
        self.marionette.find_element("css selector", selector).click()

    def resize(self, width):
        self.marionette.set_window_rect(width=width, height=800)

    def download(self, button):
        self.click(button)
        for _ in range(10 * _PATIENCE_S):
            files = list(self.downloads.iterdir())
            if len(files) == 1 and files[0].suffix == ".csv" and (content := files[0].read_bytes()):
                files[0].unlink()
                return files[0].name, content
            time.sleep(0.1)
        raise TimeoutError("nothing was downloaded")

    def pdf(self, paper):
        page = dict(zip(("width", "height"), PAPER_CM[paper], strict=True))
        options = {"page": page, "shrinkToFit": False}
        return base64.b64decode(self.marionette._send_message("WebDriver:Print", options, key="value"))

import base64
import io
from html.parser import HTMLParser

import numpy as np
from PIL import Image

from ranvier.report import Table
from ranvier.report.diagnostics import bars
from ranvier.report.page import Picture, write_report
from ranvier.report.plots import image_grid

LABEL = '"><script>alert(1)</script> é {{ 7 * 7 }}'


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data


def test_a_report_is_self_contained_and_its_labels_stay_text(tmp_path):
    picture = Picture(LABEL, image_grid(np.ones((1, 1, 2, 2))), LABEL)
    write_report(tmp_path / "report.html", LABEL, [LABEL, Table(LABEL, [LABEL], [[LABEL]]), picture])
    page = Page(tmp_path / "report.html")
    assert page.text.count(LABEL) == 8
    assert not {"script", "link"} & {tag for tag, _ in page.tags}
    (image,) = [attrs for _, attrs in page.tags if "src" in attrs or "href" in attrs]
    kind, content = image["src"].split(",")
    assert (kind, image["alt"]) == ("data:image/png;base64", LABEL)
    assert Image.open(io.BytesIO(base64.b64decode(content))).width > 500


def test_letters_that_the_plots_font_lacks_are_left_to_the_browser(recwarn):
    kind, content = Picture("", bars({"東京": 1, r"$\frac$ <b>": 2}, ""), "").address.split(",")
    drawing = base64.b64decode(content).decode()
    assert kind == "data:image/svg+xml;base64" and ">東京<" in drawing and r">$\frac$ &lt;b&gt;<" in drawing
    assert not recwarn.list

"""Opens reports in headless Chromium, in frames of a page that measures them."""

import html
import json
import re
import shutil
import subprocess

import pytest

from tests.report.studies import DOSE, ILL, LABELS

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), None)
pytestmark = pytest.mark.skipif(
    not CHROMIUM, reason="Chromium is not installed, so no report was opened in a browser"
)

PHONE, DESK = 360, 1200
MEASURE = """
onload = () => document.querySelector("output").textContent = JSON.stringify(
  [...document.querySelectorAll("iframe")].map(({contentDocument: page, contentWindow: view}) => {
    const all = selector => [...page.querySelectorAll(selector)];
    const spills = element => element.scrollWidth > element.clientWidth + 1;
    return {
      title: page.title,
      text: page.body.innerText,
      pictures: all("figure h3").map(heading => heading.innerText),
      tags: [...new Set(all("*").map(element => element.localName))],
      attributes: [...new Set(all("*").flatMap(element => element.getAttributeNames()))],
      spilling: all("html, .card").filter(spills).map(element => element.innerText.slice(0, 40)),
      lines: all("polyline.main, polyline.faint").map(line => line.getTotalLength()),
      firstScreen: page.querySelector(".first").getBoundingClientRect().bottom,
    };
  }));
"""


@pytest.fixture(scope="module")
def pages(classified, regressed, tmp_path_factory):
    folder = tmp_path_factory.mktemp("browser")
    views = [(run, width) for run in (classified, regressed) for width in (DESK, PHONE)]
    frames = "".join(
        f'<iframe src="{(run.path / "report.html").as_uri()}" width={width} height=800></iframe>'
        for run, width in views
    )
    (folder / "frames.html").write_text(f"{frames}<output></output><script>{MEASURE}</script>")
    flags = ["--headless", "--no-sandbox", "--disable-gpu", "--allow-file-access-from-files"]
    flags += ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    flags += [f"--user-data-dir={folder}/profile", "--dump-dom", (folder / "frames.html").as_uri()]
    dom = subprocess.run([CHROMIUM, *flags], capture_output=True, timeout=120, check=True).stdout
    measured = html.unescape(re.search("<output>(.+?)</output>", dom.decode())[1])
    return dict(zip(views, json.loads(measured), strict=True))


def test_the_first_screen_gives_the_score_and_what_left_the_sites(pages, classified):
    page = pages[classified, DESK]
    first = page["text"].split("Is federating worth it?")[0]
    assert f"{classified.test['accuracy']:.1%} 95% confidence interval" in first
    assert all(words in first for words in ("Linear baseline", "Fixed baseline", "Encrypted"))
    assert page["firstScreen"] < 800


def test_every_picture_is_drawn(pages, classified, regressed):
    shared = {"How the sites differ", "What it reads", "The network", "Score against cost"}
    shared |= {"Progress by round", "The front", "Time and traffic by stage"}
    classes = {"Confusion matrix", "ROC curve", "Precision and recall", "Calibration"}
    page = pages[classified, DESK]
    compression = {"After each stage", "What was tried"}
    assert set(page["pictures"]) - compression == shared | classes | {"Alone, federated and pooled"}
    has_trials = bool(classified.summary["compression"]["trials"])
    assert ("What was tried" in page["pictures"]) == has_trials
    assert "After each stage" in page["pictures"]
    assert len(page["lines"]) == 2 * len(LABELS) + 1 and min(page["lines"]) > 50
    numbers = {"Predicted against true", "Size of the errors"}
    assert set(pages[regressed, DESK]["pictures"]) - compression == shared | numbers


def test_names_stay_text_and_nothing_is_fetched(pages, classified):
    page = pages[classified, DESK]
    assert all(name in page["text"] for name in (DOSE, ILL, *LABELS))
    assert page["title"].startswith(ILL)
    for page in pages.values():
        assert not {"script", "img", "link", "iframe", "object"} & set(page["tags"])
        assert not {"src", "href", "onerror", "onclick"} & set(page["attributes"])


def test_nothing_spills_even_on_a_phone(pages):
    assert [page["spilling"] for page in pages.values()] == [[]] * len(pages)

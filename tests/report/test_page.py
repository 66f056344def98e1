"""report.html in a real browser, and charts for papers."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text
from selenium import webdriver
from selenium.webdriver.common.by import By

import vecbench
from support import BRIEF_FLAGS, ROOT, invoke, made_up_run
from vecbackends import registry
from vecbench import plots
from vecbench.report.notes import repeating_command
from vecbench.storage import store

NASTY = "</td><script>document.title='run'</script><img src=x onerror=alert(1)>"
OFFLINE = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    names = list(registry.locations())
    envs = [{"id": "synthetic", "name": NASTY}, {"id": "synthetic", "name": "plain", "backends": "dummy,sharded"}]
    run = made_up_run(
        lambda c: [r * 3 ** names.index(c.backend) for r in (9, 10)], envs=envs, backends=names, workers=2
    )
    store.save(run, folder := tmp_path_factory.mktemp("run"))
    assert invoke("report", folder).exit_code == 0
    return folder


@pytest.fixture
def browser():
    programs = [shutil.which(name) for name in ("chromium", "chromedriver")]
    assert all(programs), "The tests need chromium and chromedriver: see the README."
    options = webdriver.ChromeOptions()
    options.binary_location = programs[0]
    for flag in [
        *OFFLINE.split(),
        "--disable-component-update",
        "--disable-sync",
        "--host-resolver-rules=MAP * ~NOTFOUND",
    ]:
        options.add_argument(flag)
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(programs[1])) as driver:
        yield driver


def test_the_page_works_alone_and_offline(folder, browser, tmp_path):
    page = Path(shutil.copy(folder / "report.html", tmp_path)).as_uri()
    browser.get(page)
    assert "Fastest: " in browser.find_element(By.CLASS_NAME, "lead").text
    assert not browser.find_element(By.ID, "cases").is_displayed()
    browser.find_element(By.XPATH, "//summary[starts-with(., 'The table of all')]").click()

    def column(heading):
        place = [th.text for th in browser.find_elements(By.CSS_SELECTOR, "#cases th")].index(heading)
        script = (
            "return [...cases.tBodies[0].rows].filter(r => r.offsetHeight).map(r => r.cells[arguments[0]].textContent)"
        )
        return browser.execute_script(script, place)

    assert (browser.title.startswith("Vector env"), NASTY in column("env")) == (True, True)
    assert browser.execute_script(
        "return document.images.length > 4 && [...document.images].every(i => i.naturalWidth)"
    )
    for descending in (True, False):
        browser.find_element(By.XPATH, "//th/button[.='fps']").click()
        rates = [float(text.split()[0].replace(",", "")) for text in column("fps")]
        assert rates == sorted(rates, reverse=descending)
    browser.find_element(By.ID, "filter").send_keys("PLAIN shard")
    assert (column("backend"), browser.find_element(By.ID, "count").text) == (["sharded"], f"1 of {len(rates)} cases")
    phone = {"width": 375, "height": 700, "deviceScaleFactor": 2, "mobile": True}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
    assert browser.execute_script("return document.documentElement.scrollWidth") == 375
    events = [json.loads(entry["message"])["message"] for entry in browser.get_log("performance")]
    asked = [e["params"] for e in events if e["method"] == "Network.requestWillBeSent"]
    urls = {each["request"]["url"] for each in asked if each["documentURL"] == page}
    assert ({url for url in urls if not url.startswith("data:")}, browser.get_log("browser")) == ({page}, [])


def test_a_selection_goes_to_a_folder_of_its_own_with_pdfs(folder):
    whole = (folder / "summary.csv").read_text()
    assert invoke("report", folder, "--backend", "sharded,ale", "--pdf").exit_code == 0
    assert (folder / "selection/overview.pdf").read_bytes().startswith(b"%PDF")
    assert ((folder / "summary.csv").read_text(), "dummy" in (folder / "selection/summary.csv").read_text()) == (
        whole,
        False,
    )
    assert "Did you mean 'ale'" in invoke("report", folder, "--backend", "ael").output


@pytest.mark.parametrize("name", plots.__all__)
def test_each_plot_draws_on_the_axes_that_it_is_given(name):
    results, axes = vecbench.load(ROOT / "results/reference"), Figure().subplots()
    assert getattr(plots, name)(results, "HalfCheetah-v5", ax=axes, backends=["dummy", "envpool"]) is axes
    texts = [text.get_text() for text in (*axes.get_yticklabels(), *axes.findobj(Text))]
    assert ("envpool" in " ".join(texts), "subproc" in " ".join(texts), axes.has_data()) == (True, False, True)
    with pytest.raises(vecbench.InputError, match="Name the env"):
        getattr(plots, name)(results)


@pytest.mark.slow
def test_the_command_on_the_page_repeats_the_run(tmp_path):
    flags = ["--env", "synthetic", "--env-kwargs", '{"obs_bytes": 3}', "--backend", "gym-sync", "--no-interleave"]
    invoke("run", *flags, *BRIEF_FLAGS, "--out", "first")
    run = store.read(tmp_path / "first")
    for run.invocation in (run.invocation, None):  # noqa: B020
        path = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
        subprocess.run(repeating_command(run), shell=True, check=True, env=os.environ | path, capture_output=True)
        assert store.read(tmp_path / "results/latest").plan == run.plan

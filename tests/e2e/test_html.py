"""The HTML report, driven in headless Chromium."""
import pytest
from selenium.webdriver import Keys

import browser
from harness import needs_root, whylock
from saved import FORMAT1, lock, odd_names, save, traced


@pytest.fixture(scope="module")
def driver():
    with browser.chromium() as started:
        yield started


@pytest.fixture
def show(driver, tmp_path):
    """Opens a report and gives a finder of elements. Then checks the console and the network."""
    path = tmp_path / "report.html"

    def open_report(saved):
        whylock("report", saved, "-o", path)
        driver.get(path.as_uri())
        return lambda selector: driver.find_elements("css selector", selector)

    yield open_report
    assert driver.get_log("browser") == []
    assert browser.requests(driver) == [path.as_uri()]


def texts(elements):
    return [element.text for element in elements]


def press(driver, *keys):
    for key in keys:
        driver.switch_to.active_element.send_keys(key)


def three_locks():
    cache = lock("cache", 600, "lookup", waits=5)
    cache["waiters"] += lock("", 200, "evict")["waiters"]
    cache["wait_ns"] += cache["waiters"][1]["wait_ns"]
    return save(cache, lock("log", 300, "append"), lock("accounts", 100, "pay", waits=70))


def test_the_verdict_comes_first_and_the_views_are_there(show):
    find = show(FORMAT1)
    verdict, = find("#verdict")
    assert "cache.shards[3].mu" in verdict.text
    assert "compact() holds it while asleep" in verdict.text
    assert verdict.location["y"] < find("#ranking")[0].location["y"]
    holders, waiters = find(".holders") + find(".waiters")
    assert holders.location["y"] == waiters.location["y"]
    assert "compact" in holders.text and "lookup" in waiters.text
    assert find("[aria-label='Histogram of waits'] rect")
    assert find("[aria-label='Waiting over time'] rect")
    assert any("pthread_mutex_trylock(&cache" in line for line in texts(find("#detail .source")))
    assert "janitor kept it" in find("#lanes")[0].text and find("#lanes .arrow")


def test_sorting_keeps_unknowns_last(show):
    find = show(three_locks())
    for title, names in [("Name", "accounts cache log"), ("Name", "log cache accounts"),
                         ("Waits", "accounts cache log"), ("Waits", "cache accounts log")]:
        next(button for button in find("#table th button") if button.text == title).click()
        assert texts(find("#table td:nth-child(2)")) == names.split()


def test_search_and_choice_by_keyboard(driver, show):
    find = show(three_locks())
    find("#table tbody tr")[0].send_keys(Keys.DOWN)
    assert find("#detail h2")[0].text == "#2 log"
    press(driver, "/", "PAY")
    assert texts(find("#table td:nth-child(2)")) == ["accounts"]
    assert texts(find(".flame .found")) == ["pay app.c:10"]
    press(driver, "roll")
    assert find("#table")[0].text == "Nothing matches."


def test_zooming(driver, show):
    find = show(three_locks())

    def widths():
        full = find(".waiters .flame")[0].size["width"]
        return {button.text.split()[0]: round(button.size["width"] / full, 2)
                for button in find(".waiters .flame button") if "serve" not in button.text}

    assert widths() == {"all": 1, "lookup": 0.75, "evict": 0.25}
    find(".waiters .flame button")[1].click()
    assert widths() == {"all": 1, "lookup": 1}
    press(driver, Keys.ESCAPE, Keys.DOWN, Keys.RIGHT, Keys.ENTER)
    assert widths() == {"all": 1, "evict": 1}
    assert "25%, 200 ms" in find(".waiters .status")[0].text


def test_the_timeline_zooms(show):
    find = show(FORMAT1)
    width = find("#lanes .wait.chosen")[0].size["width"]
    find("#lanes svg")[0].send_keys(Keys.ENTER)
    assert find("#lanes .wait.chosen")[0].size["width"] > 5 * width


def test_dark_follows_the_system_and_the_button(driver, show):
    driver.execute_cdp_cmd("Emulation.setEmulatedMedia",
                           {"features": [{"name": "prefers-color-scheme", "value": "dark"}]})
    find = show(save())
    assert "No lock contention" in find("#verdict")[0].text
    assert find("html")[0].value_of_css_property("color-scheme") == "dark"
    find("#theme")[0].click()
    assert find("html")[0].value_of_css_property("color-scheme") == "light"


@needs_root
def test_a_deadlock_is_drawn_as_its_cycle(show):
    find = show(traced("stuck.c", "triple", options=("--watch", "none")))
    assert [len(find(f".cycle .{part}")) for part in ("thread", "lock", "arrow")] == [3, 3, 6]
    assert find(".hang")[0].location["y"] < find("#verdict")[0].location["y"]


@needs_root
def test_odd_names_stay_text(driver, show):
    find = show(odd_names())
    text = find("body")[0].text
    assert "</script>lock" in text and "</script>take';\ufffd\\x1bM" in text
    assert "\\x1b]0;x\\x07\"'\\" in text
    assert not find("img") and len(find("script")) == 2


def test_the_title_stays_text(driver, show):
    find = show(save(target={"command": "</title><img>\033@DATA@"}))
    assert "</title><img>\\x1b@DATA@" in driver.title and not find("img")

"""The HTML report, driven in headless Chromium."""
import base64
import json
import re
import subprocess

import pytest
from selenium.webdriver import Keys

import browser
from harness import build, needs_root, running, wait_for, whylock
from saved import FORMAT1, MS, lock, odd_names, save, stack, traced, unsampled

LAPTOP, PHONE = (1366, 650), (390, 800)


@pytest.fixture(scope="module")
def driver():
    with browser.chromium() as started:
        yield started


@pytest.fixture
def show(driver, tmp_path):
    """Opens a report. Afterwards checks the console, and that nothing else was loaded."""
    path = tmp_path / "report.html"

    def open_report(saved, *options, size=LAPTOP, address=""):
        whylock("report", saved, "-o", path, *options)
        return browser.Page(driver, path.as_uri() + address, size)

    yield open_report
    assert driver.get_log("browser") == []
    assert set(browser.requests(driver)) == {path.as_uri()}


def three_locks(**more):
    cache = lock("cache", 600, "lookup", waits=5)
    cache["waiters"] += lock("", 200, "evict")["waiters"]
    cache["wait_ns"] += cache["waiters"][1]["wait_ns"]
    return save(cache, lock("log", 300, "append"), lock("accounts", 100, "pay", waits=70), **more)


def many_locks(count):
    return save(*(lock(f"storage::engine::partition::Table::shards_[{i}].mutex_", 2 * count - i,
                       f"work_{i}", waits=i + 1) for i in range(count)), seconds=1000)


def names(page):
    return page.texts("#table td code")


def squeezed(text):
    return re.sub(r"\s+", "", text)


def test_the_finding_comes_first_and_the_views_are_there(show):
    page = show(FORMAT1)
    assert "cache.shards[3].mu" in page.text("#finding h2")
    assert "compact() holds it while asleep" in page.text("#finding")
    assert all(map(page.in_view, ["#finding", "#table tr[tabindex]", "#detail h2"]))
    assert "compact" in page.text(".holders .flame") and "lookup" in page.text(".waiters .flame")
    for chart in ("Histogram of waits", "Waiting over time", "Waiting over the whole trace"):
        assert page.all(f"[aria-label='{chart}'] i")
    assert any("pthread_mutex_trylock(&cache" in line for line in page.texts("#detail .source"))
    assert '"f < g": f was called by g' in page.text("#detail") and "(cut)" in page.text("#detail")


@pytest.mark.parametrize("options", [(), ("-s", 1), ("-s", 3)])
def test_the_words_and_figures_are_those_of_the_text(show, options):
    text = squeezed(whylock("report", FORMAT1, *options).stdout)
    page = show(FORMAT1, *options)
    lines = page.texts("#finding p, #finding .line, #detail > .sections .line")
    assert len(lines) >= 7 and page.texts("#detail .holders .chain b")[0] == "compact"
    for line in lines:
        assert squeezed(line) in text
    assert page.texts(".holders .flame button")[1] == "compact shop.c:39"
    for figure in page.texts("#table td.number"):
        assert squeezed(figure) in text


def test_the_finding_shows_a_large_hand_off(show):
    holder = {"blamed_ns": 20 * MS, "stack": stack("bump", "serve")}
    page = show(save(lock("counter", 1000, holders=[holder], handoff_ns=980 * MS, cause="convoy",
                          verdict="Threads queue behind many short holds.")))
    assert page.texts("#finding .holders .figure") == ["2%", "98%"]
    assert "hand-off" in page.texts("#finding .holders .line")[1]


def test_the_address_keeps_the_choices(driver, show):
    page = show(three_locks())
    page.all("#table tr[tabindex]")[2].click()
    page.press("/", "append")
    page.click("Waits")
    page.all("#table tr[tabindex]")[0].click()
    shared = driver.current_url

    def shows(title, listed, sought):
        wait_for(lambda: (page.text("#detail h2"), names(page)) == (title, listed.split()))
        assert page.all("#search")[0].get_property("value") == sought

    driver.refresh()
    shows("#2 log", "log", "append")
    for _ in range(3):
        driver.back()
    shows("#3 accounts", "cache log accounts", "")
    driver.forward()
    shows("#3 accounts", "log", "append")
    driver.back()
    driver.back()
    shows("#1 cache", "cache log accounts", "")
    page = browser.Page(driver, shared, LAPTOP)
    shows("#2 log", "log", "append")
    assert page.text("th[aria-sort=descending]") == "Waits"


def test_a_mangled_address_shows_the_defaults(show):
    page = show(FORMAT1, address="#lock=99&list=x&sort=-y&wait=length&zoom=-1e9&samples=%")
    assert page.text("#detail h2").startswith("#1 ") and "The longest" in page.text("#wait")


def test_sorting_keeps_unknowns_last(show):
    page = show(three_locks())
    for title, order in [("Lock", "accounts cache log"), ("Lock", "log cache accounts"),
                         ("Waits", "accounts cache log"), ("Waits", "cache accounts log")]:
        page.click(title)
        assert names(page) == order.split()


def test_a_thousand_locks_sort_to_the_top_and_open_in_view(driver, show):
    page = show(many_locks(1000), address="#lock=700")
    assert len(names(page)) == 1000 and "[699]" in page.text("#detail h2")
    driver.execute_script("document.getElementById('ranking').scrollIntoView()")
    assert page.in_view("tr[aria-current=true]")
    page.click("Waits")
    assert "[999]" in names(page)[0] and page.in_view("#table tr[tabindex]")
    page.all("#table tr[tabindex]")[30].click()
    assert "[969]" in page.text("#detail h2") and page.in_view("#detail h2")


def test_search_reaches_files_backtraces_and_idle_waits(show):
    report = json.loads(three_locks().read_text())
    report["locks"][1]["waiters"][0]["stack"][1]["file"] = "src/journal.c"
    report["locks"][2]["watched"] = [{"tid": 11, "hits": 3, "stack": stack("audit", "cron")}]
    page = show(save(*report["locks"], idle=[lock("jobs", 900, "take_job", kind="condvar")]))
    for sought, found in [("JOURNAL.c", "log"), ("cron", "accounts"), ("take_j", "jobs"),
                          ("serve", "cache log accounts jobs")]:
        page.all("#search")[0].send_keys(Keys.CONTROL, "a", Keys.NULL, sought)
        assert names(page) == found.split()


def test_a_typo_keeps_the_chosen_lock(show):
    page = show(three_locks())
    page.all("#table tr[tabindex]")[0].send_keys(Keys.DOWN)
    page.press("/", "payy")
    assert page.text("#table") == "Nothing matches." and page.text("#detail h2") == "#2 log"
    page.press(Keys.BACKSPACE, Keys.ENTER)
    assert page.text("#detail h2") == "#3 accounts"
    assert page.texts(".flame .found") == ["pay app.c:10"]


def test_a_group_lists_its_members(show):
    elsewhere = lock("rehash", 90, "put")
    elsewhere["waiters"][0]["stack"][0]["line"] = 77
    group = lock("locks in put", 320, "put", members=5, address=None)
    page = show(save(lock("a", 100, "put"), lock("b", 100, "put"), elsewhere, lock("c", 80, "put"),
                     groups=[group]))
    assert page.text("#detail h2") == "G1 locks in put x5"
    assert page.texts(".members a") == ["#1 a", "#2 b", "#4 c"]
    assert "5 locks, of which 2 have no row" in page.text("#detail")
    page.all(".members a")[2].click()
    assert page.text("#detail h2") == "#4 c"


def test_flame_graphs_zoom(show):
    page = show(three_locks())

    def widths():
        full = page.all(".waiters .flame")[0].size["width"]
        return {button.text.split()[0]: round(button.size["width"] / full, 2)
                for button in page.all(".waiters .flame button") if "serve" not in button.text}

    assert widths() == {"all": 1, "lookup": 0.75, "evict": 0.25}
    page.all(".waiters .flame button")[1].click()
    assert widths() == {"all": 1, "lookup": 1}
    page.press(Keys.ESCAPE, Keys.DOWN, Keys.RIGHT, Keys.ENTER)
    assert widths() == {"all": 1, "evict": 1}
    assert "25%, 200 ms" in page.text(".waiters .status")


def test_the_inside_of_the_hold_is_a_flame_graph(show):
    inside = [{"share": 0.9, "state": "running", "stack": stack("checksum", "rebuild")},
              {"share": 0.1, "state": "asleep", "syscall": "fsync",
               "stack": stack("save", "rebuild")}]
    page = show(save(lock("index", 900, inside=inside, gain={"low": 1.5, "high": 1.9})))
    frames = {button.text.split(" app.c")[0]: button.rect
              for button in page.all(".inside .flame button")}
    assert frames["rebuild"]["y"] < frames["checksum"]["y"] < frames["[asleep in fsync]"]["y"]
    assert frames["checksum"]["width"] / frames["rebuild"]["width"] == pytest.approx(0.9, abs=0.01)
    assert "1.5 to 1.9" in page.text("#detail")
    assert page.texts("#detail dd.inside .figure") == ["90%", "10%"]
    assert "(asleep in fsync)" in page.texts("#detail dd.inside .line")[1]


def test_the_timeline_opens_on_the_longest_wait_and_keeps_it_in_view(driver, show):
    waits = [{"tid": 100 + (i * 37) % 60, "start_ns": (i * 7919) % 9000 * MS,
              "wait_ns": (60 - i) * MS, "stack": stack("work")} for i in range(60)]
    waits[1].update(holder_tid=11, hold_start_ns=waits[1]["start_ns"], hold_ns=58 * MS,
                    holder_stack=stack("compact"))
    page = show(save(lock("cache", 2000, longest=waits, timeline_ns=[200 * MS] * 10), seconds=10,
                     slot_ns=1000 * MS))
    assert page.text("#wait h3") == "The longest of 60" and "waited 60.0 ms" in page.text("#wait")

    def width():
        return page.all("#lanes .wait.chosen")[0].size["width"]

    whole = width()
    driver.execute_script("document.getElementById('lanes').scrollIntoView(false)")
    page.all("#lanes")[0].send_keys(Keys.ENTER)
    assert width() > 30 * whole and page.all(".window")
    page.press(Keys.RIGHT)
    assert page.text("#wait h3") == "Number 2 of 60, by length" and page.all(".arrow")
    assert "thread 11 kept it for 58.0 ms" in page.text("#wait")
    for _ in range(4):
        assert page.in_view("#lanes .wait.chosen")
        page.press(Keys.RIGHT)
    close = width()
    driver.refresh()
    assert page.text("#wait h3").startswith("Number 6 ") and width() == close
    page.click("Zoom out")
    assert width() == pytest.approx(close / 4, abs=1)
    page.click("Whole trace")
    assert width() <= whole and not page.all(".window")


@pytest.mark.parametrize("saved", [FORMAT1, many_locks(12)], ids=["real", "long names"])
def test_a_phone_shows_whole_names_and_figures(driver, show, saved):
    page = show(saved, size=PHONE)
    assert driver.execute_script("return document.documentElement.scrollWidth") <= PHONE[0]
    assert driver.execute_script("""return [...document.querySelectorAll('#table, #table td')]
        .every(node => node.scrollWidth <= node.clientWidth)""")
    driver.execute_script("document.getElementById('ranking').scrollIntoView()")
    assert page.in_view("#table td:nth-child(3)") and page.in_view("#table td:nth-child(4)")
    assert all(label.size["height"] >= 12 for label in page.all(".axis span"))
    page.all("#table tr[tabindex]")[0].click()
    assert page.in_view("#detail h2")


def test_print_has_every_row(driver, show):
    show(many_locks(34))
    pdf = base64.b64decode(driver.print_page())
    text = subprocess.check_output(["pdftotext", "-", "-"], input=pdf)
    assert set(re.findall(rb"work_(\d+)", text)) == {b"%d" % i for i in range(34)}


def test_new_kinds_estimates_and_losses(show):
    saved = save(lock("/var/lib/shop/journal", 600, kind="file", address=None),
                 lock("address space", 300, kind="kernel", address=None),
                 lock("route_lock", 200, kind="spin", spin_ns=200 * MS),
                 lock("connections", 100, kind="pool"), other={"locks": 7, "wait_ns": 50 * MS},
                 totals_estimated=True, shares_estimated=True,
                 quality={"events": 900, "lost_events": 100})
    page = show(saved)
    kinds = [text.split(",")[0] for text in page.texts("#table td div")]
    assert kinds == ["file", "kernel", "spin", "pool"]
    assert page.texts("#table td:nth-child(3)") == ["~600 ms", "~300 ms", "~200 ms", "~100 ms"]
    assert "Warning: Lost events: 100 (10.00%)" in page.text("#finding")
    assert "7 more locks: ~50.0 ms, 4%" in page.text("#legend")
    assert "~ marks" in page.text("#legend")
    assert page.text("#detail .figure") == "~100%" and "Address" not in page.text("#detail")
    page.all("#table tr[tabindex]")[2].click()
    assert "spinning" in page.text(".facts")


def test_one_estimate_among_exact_rows_is_marked(show):
    page = show(save(lock("cache", 600), lock("routes", 200, kind="spin", estimated=True)),
                address="#lock=2")
    assert page.texts("#table td:nth-child(3)") == ["600 ms", "~200 ms"]
    assert "~ marks" in page.text("#legend") and page.text(".facts dd") == "~200 ms"


def test_the_finding_has_the_gain_and_a_wait_that_stands_out(show):
    stall = {"tid": 11, "start_ns": 100 * MS, "wait_ns": 432 * MS, "stack": stack("work"),
             "holder_tid": 12, "hold_start_ns": 99 * MS, "hold_ns": 430 * MS,
             "holder_stack": stack("flush")}
    saved = save(lock("cache", 900, waits=5000, p50_ns=MS // 20, p99_ns=MS, max_wait_ns=432 * MS,
                      longest=[stall], gain={"low": 1.5, "high": 1.9}), bound_by="lock")
    page = show(saved)
    assert page.text("#finding h2") == "Bound by a lock: cache."
    assert re.search(r"1\.5 to 1\.9.*432 ms.*flush", page.text("#finding"))
    assert "flush" in page.texts("#wait .line")[1]


def test_a_quiet_reports_hint_runs_as_written(show):
    with running(build("patient.c"), "quiet") as target:
        page = show(unsampled(target.pid))
        command = re.search(r"'whylock ([^']*)'", page.text("#finding"))[1]
        whylock(*command.split(), "-d", 0.1)
    assert "contention in" not in page.text("h1") and page.all("#finding.quiet")


def test_each_thread_has_its_total(show):
    page = show(three_locks(threads=[{"tid": 11, "name": "reader", "wait_ns": 200 * MS},
                                     {"tid": 12, "name": "writer", "wait_ns": 900 * MS}]))
    assert page.texts("#threads td") == ["12 writer", "900 ms", "90%", "11 reader", "200 ms", "20%"]


def test_a_quiet_report_says_so_in_either_theme(driver, show):
    driver.execute_cdp_cmd("Emulation.setEmulatedMedia",
                           {"features": [{"name": "prefers-color-scheme", "value": "dark"}]})
    page = show(save())
    assert driver.title == "whylock: app" and "No lock contention" in page.text("#finding h2")
    assert page.all("html")[0].value_of_css_property("color-scheme") == "dark"
    page.click("Light / dark")
    assert page.all("html")[0].value_of_css_property("color-scheme") == "light"


def test_a_long_hold_is_no_cycle(show):
    held = lock("config", 990)
    threads = [{"tid": 12, "holds": held["address"], "stack": stack("reload")},
               {"tid": 11, "waits_for": held["address"], "stack": stack("work")}]
    hang = {"kind": "long_hold", "summary": "Held.", "threads": threads}
    page = show(save(held, long_holds=[hang]))
    assert page.text(".hang h2") == "Long hold" and not page.all(".cycle")
    assert page.texts(".hang li > p") == ["thread 12 holds config", "thread 11 waits for config"]
    assert page.texts(".hang .chain") == ["reload app.c:10", "work app.c:10"]


@needs_root
def test_a_deadlock_is_drawn_as_its_cycle(show):
    page = show(traced("stuck.c", "triple", options=("--watch", "none")), size=PHONE)
    links = [re.search(r"holds (\S+) and waits for (\S+)", text).groups()
             for text in page.texts(".cycle li > p")]
    assert len(links) == 3 and all(links[i - 1][1] == links[i][0] for i in range(3))
    assert page.in_view(".cycle > li:last-child")


@needs_root
@pytest.mark.parametrize("form, circular, inferred", [
    ("upgrade", True, True), ("join", True, False), ("all-blocked", False, False)])
def test_other_deadlocks_have_all_that_the_text_says(show, form, circular, inferred):
    saved = traced("hung.cc", form, flags=("-std=c++17",))
    text = squeezed(whylock("report", saved).stdout)
    page = show(saved)
    assert page.text(".hang h2") == "Deadlock" and page.in_view(".hang .advice")
    assert bool(page.all(".cycle")) == circular
    assert ("Inferred" in page.texts(".hang dt")) == inferred and "Is in" in page.texts(".hang dt")
    for line in page.texts(".hang p, .hang .line b, .hang .line div"):
        assert squeezed(line) in text


@needs_root
def test_odd_names_stay_text(show):
    page = show(odd_names())
    text = page.text("body")
    assert "</script>lock" in text and "</script>take';\ufffd\\x1bM" in text
    assert "\\x1b]0;x\\x07\"'\\" in text
    assert not page.all("img") and len(page.all("script")) == 2


def test_the_title_stays_text(driver, show):
    page = show(save(target={"command": "</title><img>\033@DATA@"}))
    assert "</title><img>\\x1b@DATA@" in driver.title and not page.all("img")

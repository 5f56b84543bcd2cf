"""Opening a page as a reader does, and what must hold of every page."""

from playwright.sync_api import expect

from tests.support.commands import PEERS

HOSTILE = "<img src=x onerror=alert(1)><a href='/x'>b</a>\"'</script>%{y}"
PHONE = {"viewport": {"width": 390, "height": 700}, "has_touch": True, "is_mobile": True}


def wait_for_charts(tab):
    if tab.locator("[data-chart]").count():
        tab.wait_for_selector("body[data-drawn]")
        assert (
            tab.locator(".chart").count() == tab.locator(".chart:has(.scatterlayer path)").count()
        )


def visit(tab, path):
    tab.goto(path)
    wait_for_charts(tab)
    if path.startswith("/live"):
        expect(tab.locator("#state")).to_have_text("live")


def apply(tab, **boxes):
    """Type into the boxes with these labels, and wait for the page that answers."""
    for label, text in boxes.items():
        tab.get_by_label(label, exact=True).fill(text)
    with tab.expect_navigation():
        tab.get_by_role("button", name="Apply").click()


def ranges(tab):
    found = tab.locator(".chart").evaluate_all("all => all.map(each => each.layout.xaxis.range)")
    return {tuple(each) for each in found}


def check_it_is_usable(tab):
    """The answer is in view, nothing is wider than the screen, and axe finds nothing serious."""
    expect(tab.locator("#answer .lead")).to_be_in_viewport(ratio=1)
    width = tab.evaluate("document.documentElement.scrollWidth")
    assert width == tab.viewport_size["width"], tab.url
    tab.evaluate((PEERS / "node_modules/axe-core/axe.min.js").read_text())
    found = tab.evaluate("axe.run({resultTypes: ['violations']})")["violations"]
    serious = [each for each in found if each["impact"] in ("serious", "critical")]
    assert [(each["id"], each["nodes"][0]["html"]) for each in serious] == [], tab.url

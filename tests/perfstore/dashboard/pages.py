"""Reading a page without a browser. tests/interop/browser has one draw them."""

import json
import re
from html import unescape
from urllib.parse import parse_qsl, urlsplit


def page(store, path, status=200, caller=None, **params):
    response = store.request("GET", path, caller or store.reader, params=params)
    assert response.status_code == status, answer(response.text)
    assert response.headers["Content-Type"].startswith("text/html")
    return response.text


def text(html):
    """What a reader sees, which leaves out a metric's explanation until that is opened."""
    html = re.sub(r'(<details class="meaning">.*?</summary>).*?</details>', r"\1", html)
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", html)).split())


def part(html, id):
    tag = re.search(rf'<(\w+)[^>]* id="{id}"', html)[1]
    return re.search(rf'<{tag}[^>]* id="{id}".*?</{tag}>', html, re.S)[0]


def answer(html):
    return text(part(html, "answer"))


def rows(html, id):
    """The text of each row of a part's first table, or of each item of its list."""
    body = part(html, id).split("<tbody>", 1)[-1].split("</tbody>")[0]
    return [text(row) for _, row in re.findall(r"<(tr|li)\b[^>]*>(.*?)</\1>", body, re.S)]


def charts(html):
    """By the name of their metric, or else by their title."""
    found = map(json.loads, re.findall(r"data-chart='([^']*)'", html))
    return {chart.get("metric", chart["title"]): chart for chart in reversed(list(found))}


def links(html):
    """Each link's text, with its path and its parameters."""
    found = re.findall(r'<a [^>]*?href="([^"]*)"[^>]*>(.*?)</a>', html, re.S)
    urls = {text(name): urlsplit(unescape(url)) for url, name in found}
    return {name: (url.path, dict(parse_qsl(url.query))) for name, url in urls.items()}

"""The last release's `explain`, run in that release's tree. Each line in is a question in JSON."""

import json
import sys
import tempfile
from datetime import datetime
from pathlib import Path

from perfstore.explain import explain

from perfstore.archive import Origin
from perfstore.index import Selection
from perfstore.store import Store

for question in map(json.loads, sys.stdin):
    host = question["host"]
    with tempfile.TemporaryDirectory() as scratch, Store(Path(scratch, "data")) as store:
        store.catch_up()
        with open(question["file"], "rb") as file:
            receipt = store.accept(Origin(host, (host,), "", "", "f"), file, None)
        assert receipt.records and not receipt.rejected
        periods = (map(datetime.fromisoformat, period) for period in question["periods"])
        answers = [list(explain(store, Selection(None, *each), host, None)) for each in periods]
    print(json.dumps(answers), flush=True)

from perfstore.live.prometheus import exposition


def answer(metric, unit, **nodes):
    return {
        "metric": metric,
        "unit": unit,
        "nodes": {
            host: {
                "status": "ok" if instances else "down",
                "instances": [{"params": params, "value": value} for params, value in instances],
            }
            for host, instances in nodes.items()
        },
    }


def series(*answers):
    page = exposition(answers, {"pulls_total": ("Pulls.", 3)}).decode()
    return [line for line in page.splitlines() if not line.startswith(("#", "perflog_nodes"))]


def test_a_series_for_each_instance_named_with_its_unit():
    disks = [({"role": "cache", "path": "/a"}, 5), ({"role": "cache", "path": "/b"}, 0.5)]
    assert series(answer("diskfree", "B", ce1=disks, ce2=[])) == [
        'perflog_diskfree_bytes{host="ce1",path="/a",role="cache"} 5',
        'perflog_diskfree_bytes{host="ce1",path="/b",role="cache"} 0.5',
        'perflog_agent_up{host="ce1"} 1',
        'perflog_agent_up{host="ce2"} 0',
        "perfstore_pulls_total 3",
    ]


def test_a_nodes_text_can_forge_neither_a_host_nor_a_line():
    params = {"host": "ce2", "__name__": "up", "a-B": '"} 1\nup\\', "": "\ud800", "empty": ""}
    assert series(answer("x", "count", ce1=[(params, 1), (params, 2)]))[:-2] == [
        r'perflog_x{host="ce1",a_b="\"} 1\nup\\",param_="?",param___name__="up",param_host="ce2"} 2'
    ]

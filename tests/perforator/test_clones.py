from tests.support.site import line


def test_a_clone_tells_once_of_the_originals_records_and_status_warns(site):
    site.write(line(1).replace(b"Z, -,", b"Z, original.example.org,"))
    assert "written as original.example.org" in site.perforator().stderr
    assert "is this host a clone?" in site.status(1)["reasons"][0]
    site.write(line(2).replace(b"Z, -,", b"Z, original.example.org,"))
    assert site.published().notices == []


def test_a_spool_that_was_published_under_another_name_is_noticed(site):
    site.write()
    site.published()
    site.write()
    clone = site.store.authority.host(f"clone-{site.name}")
    site.configure(perflog_cert=clone.cert, perflog_key=clone.key)
    (notice,) = site.published().notices
    assert f"written as {site.name} are being published as clone-{site.name}" in notice


def test_this_hosts_short_name_is_its_own(site):
    site.write(line(1).replace(b"Z, -,", f"Z, {site.name.split('.')[0].upper()},".encode()))
    assert site.published().notices == []


def test_the_same_short_name_in_another_domain_is_another_host(site):
    original = f"{site.name.split('.')[0]}.prod.example.org"
    site.write(line(1).replace(b"Z, -,", f"Z, {original},".encode()))
    assert f"written as {original} " in site.published().notices[0]

import pytest

from perfstore.jobs.ids import parse_id

ID = "11e341249869"


@pytest.mark.parametrize(
    "typed",
    [
        f"https://CE.example.org:443/arex/{ID}",
        f"https://ce.example.org/arex/{ID}/",
        f"https://ce.example.org:443/arex/{ID}/stdout",
        f"https://ce.example.org:443/arex/rest/1.0/jobs/{ID}",
        f"https://ce.example.org:443/arex/rest/1.1/jobs/{ID}/session/out.txt?x=1",
        f"gsiftp://ce.example.org:2811/jobs/{ID}",
        f"gsiftp://ce.example.org:2811/jobs/info/{ID}/errors",
        f"gsiftp://ce.example.org:2811/othermount/{ID}/",
        f"Job submitted with jobid: https://ce.example.org:443/arex/{ID}\n",
        f'"https://ce.example.org:443/arex/{ID}"',
        f"My job is https://ce.example.org:443/arex/{ID}.",
        f"(https://ce.example.org:443/arex/{ID}), and others",
        f"<https://ce.example.org./arex/{ID}>",
        f"[this job](https://ce.example.org/arex/{ID})",
        f"“https://ce.example.org/arex/{ID}”?",
        f"ce.example.org:443/arex/{ID}",
        f"see [ce.example.org/arex/rest/1.0/jobs/{ID}].",
    ],
)
def test_a_url_in_any_form_gives_the_id_and_the_host(typed):
    wanted = parse_id(typed)
    assert (wanted.ids[-1], wanted.host) == (ID, "ce.example.org")


@pytest.mark.parametrize(
    "typed", [ID, f" {ID}\n", f"'{ID}'", f"{ID}/", f"({ID}).", f"[{ID}]", f"`{ID}`,", f"/arex/{ID}"]
)
def test_an_id_may_have_spaces_or_quotes_round_it(typed):
    assert parse_id(typed).ids[-1] == ID


@pytest.mark.parametrize("typed", ["123[4]", "123[].pbs.example.org", "7_2", "12.0"])
def test_a_batch_systems_own_punctuation_stays(typed):
    assert parse_id(typed).ids == (typed,)

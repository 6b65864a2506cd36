"""A home's HTTP API, called as programs call it."""

import httpx2

from support.homes import until


def api_of(home, token=None):
    status = home.json("up")
    return as_holder_of(token or status["apiToken"], status["apiUrl"])


def as_holder_of(token, url):
    return httpx2.Client(base_url=url, headers={"Authorization": f"Bearer {token}"}, timeout=120, trust_env=False)


def everything(api, path, **query):
    found, page = [], {}
    while True:
        answer = api.get(path, params=query | page).raise_for_status().json()
        found += answer["data"]
        if answer["nextPage"] is None:
            return found
        page = {"page": answer["nextPage"]}


def started(api, template, message="Go.", **more):
    answer = api.post("/api/orchestrator/run", json={"template": template, "message": message, **more})
    assert answer.status_code == 200, answer.text
    return answer.json()


def finished(api, run):
    return until(lambda: (now := api.get(f"/api/runs/{run['id']}").json())["finishedAt"] and now)


def question_of(api, run):
    return until(lambda: everything(api, "/api/questions", run=run["id"]))[0]

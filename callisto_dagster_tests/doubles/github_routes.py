"""The GitHub double's answers. They keep the real service's defaults, limits and traps."""

import base64
import hashlib
import json
import re
import subprocess
from dataclasses import dataclass, field
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit
from uuid import uuid4

import jwt

_APP_SLUG = "callisto"
_MOST_COMMENT_CHARACTERS = 65_536
_ROUTES = []


@dataclass
class Request:
    verb: str
    # From the repository where it is under one, else from the API's root.
    path: str
    query: dict
    headers: dict
    body: dict | None
    repository: str | None = None
    login: str | None = None
    status: int = 0

    def __str__(self):
        return f"{self.verb} {self.path}"


@dataclass
class Answer:
    body: object = b""
    status: int = 200
    headers: dict = field(default_factory=dict)


def _refusal(status, message):
    return Answer({"message": message}, status)


def _route(pattern):
    return lambda answer: _ROUTES.append((re.compile(pattern), answer))


def _json(value):
    return json.dumps(value, default=lambda moment: f"{moment:%Y-%m-%dT%H:%M:%SZ}").encode()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        github, address = self.server.github, urlsplit(self.path)
        path = unquote(address.path).removeprefix(github.prefix)
        names = "|".join(map(re.escape, [github.repository, *github.copies]))
        under = re.match(rf"/repos/({names})(/|$)", path, flags=re.IGNORECASE)
        path = path[under.end() :] if under else path
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(
            self.command, path, dict(parse_qsl(address.query)), headers, json.loads(sent or "null")
        )
        request.repository = under and under[1]
        if github.hangs and github.hangs(request):
            github.closed.wait()
            return
        with github.lock:
            github.requests.append(request)
            if github.before_answer:
                github.before_answer(request)
            answer = _with_faults(github, request)
        body = answer.body if isinstance(answer.body, bytes) else _json(answer.body)
        # An ETag holds only for the token that it was given to.
        etag = f'W/"{hashlib.sha1(body + headers.get("authorization", "").encode()).hexdigest()}"'
        if answer.status == 200 and headers.get("if-none-match") == etag:
            answer.status, body = 304, b""
        request.status = answer.status
        self.send_response(answer.status)
        kind = (
            "application/octet-stream"
            if isinstance(answer.body, bytes)
            else "application/json; charset=utf-8"
        )
        for name, value in {
            "ETag": etag,
            "Content-Length": len(body),
            "Content-Type": kind,
            **answer.headers,
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_PATCH = do_PUT = do_DELETE = do_GET

    def log_message(self, *_):
        pass


def _with_faults(github, request):
    fault = next((f for f in github.faults if f.times and f.request.fullmatch(str(request))), None)
    if not fault:
        return _answer(github, request)
    fault.times -= 1
    if fault.stored:
        _answer(github, request)
    return Answer({"message": fault.message}, fault.status, fault.headers)


def _answer(github, request):
    request.login = _signed_in_as(github, request.headers.get("authorization", ""))
    if request.login is None and ("authorization" in request.headers or request.verb != "GET"):
        return _refusal(401, "Bad credentials")
    for pattern, answer in _ROUTES:
        if found := pattern.fullmatch(str(request)):
            try:
                return answer(github, request, *found.groups())
            except (KeyError, StopIteration, subprocess.CalledProcessError):
                break
    return _refusal(404, "Not Found")


def _signed_in_as(github, authorization):
    scheme, _, secret = authorization.partition(" ")
    if scheme == "Bearer" and github.app_public_key:
        try:
            jwt.decode(secret, github.app_public_key, algorithms=["RS256"])
        except jwt.PyJWTError:
            return None
        return _APP_SLUG
    if secret in github.app_tokens:
        return f"{_APP_SLUG}[bot]"
    return github.login if secret == github.token else None


def _page(github, request, items):
    size = min(int(request.query.get("per_page", 30)), github.most_per_page)
    page = int(request.query.get("page", 1))
    query = urlencode(request.query | {"page": page + 1})
    link = f'<{github.url}/repos/{github.repository}/{request.path}?{query}>; rel="next"'
    return Answer(
        items[(page - 1) * size : page * size], headers={"Link": link} if len(items) > page * size else {}
    )


@_route("GET /user")
def _user(github, request):
    if request.login.endswith("[bot]"):
        return _refusal(403, "Resource not accessible by integration")
    return Answer({"login": request.login})


@_route("GET /app")
def _app(github, request):
    return Answer({"slug": _APP_SLUG}) if request.login == _APP_SLUG else _refusal(401, "A JWT is required")


@_route("GET installation")
def _installation(github, request):
    return Answer({"id": 7, "permissions": github.app_permissions})


@_route("POST /app/installations/7/access_tokens")
def _access_token(github, request):
    github.app_tokens.append(f"token-of-the-installation-{uuid4()}")
    return Answer(
        {"token": github.app_tokens[-1], "expires_at": datetime.now(UTC) + github.app_token_life}, 201
    )


@_route("GET ")
def _repository(github, request):
    return Answer({"full_name": github.repository, "default_branch": "main"})


def _as_json(github, pull):
    return {
        "number": pull.number,
        "title": pull.head_branch.replace("-", " ").capitalize(),
        "html_url": f"{github.origin}/{github.repository}/pull/{pull.number}",
        "state": "open" if pull.open else "closed",
        "user": {"login": "analytics"},
        "draft": False,
        "base": {"ref": pull.base_branch, "sha": pull.base},
        # As from a fork that has been deleted.
        "head": {"ref": pull.head_branch, "sha": pull.head, "repo": None},
        "merge_commit_sha": pull.merge_commit,
        "created_at": pull.created_at,
        "updated_at": pull.updated_at,
        "merged_at": pull.merged_at,
    }


@_route("GET pulls")
def _pulls(github, request):
    state, sort = request.query.get("state", "open"), request.query.get("sort", "created")
    descending = request.query.get("direction", "desc" if sort == "created" else "asc") == "desc"
    pulls = [_as_json(github, pull) for pull in github.pulls.values()]
    pulls.sort(key=lambda pull: pull[f"{sort}_at"], reverse=descending)
    return _page(github, request, [pull for pull in pulls if state in ("all", pull["state"])])


@_route(r"GET pulls/(\d+)")
def _pull(github, request, number):
    return Answer(_as_json(github, github.pulls[int(number)]))


@_route(r"GET compare/(.+)\.\.\.(.+)")
def _compare(github, request, base, head):
    return Answer({"merge_base_commit": {"sha": github.git("merge-base", base, head)}})


@_route("GET commits")
def _commits(github, request):
    listed = []
    for line in github.git("log", "--format=%ct %H %P", request.query["sha"]).splitlines():
        seconds, sha, *parents = line.split()
        details = {"committer": {"date": datetime.fromtimestamp(int(seconds), UTC)}}
        listed.append({"sha": sha, "commit": details, "parents": [{"sha": parent} for parent in parents]})
    return _page(github, request, listed)


@_route("GET collaborators/(.+)/permission")
def _permission(github, request, login):
    return Answer({"permission": "write" if login in github.writers else "read"})


@_route("GET git/ref/(.+)")
def _reference(github, request, name):
    return Answer({"object": {"sha": github.git("rev-parse", "--verify", f"refs/{name}")}})


@_route(r"GET git/commits/(\w+)")
def _commit(github, request, commit):
    sha, *parents = github.git("rev-list", "--parents", "-n1", commit).split()
    message = github.git("log", "-1", "--format=%B", commit)
    return Answer({"sha": sha, "message": message, "parents": [{"sha": parent} for parent in parents]})


@_route(r"GET git/trees/(\w+)")
def _tree(github, request, tree):
    depth = ["-r", "-t"] if "recursive" in request.query else []
    entries = []
    for line in (
        github.git.raw("ls-tree", "-z", "--long", "--full-tree", *depth, tree).decode().split("\0")[:-1]
    ):
        fields, _, path = line.partition("\t")
        mode, kind, sha, size = fields.split()
        sized = {"size": int(size)} if kind == "blob" else {}
        entries.append({"path": path, "mode": mode, "type": kind, "sha": sha} | sized)
    most = github.most_tree_entries
    return Answer({"tree": entries[:most], "truncated": len(entries) > most})


@_route(r"GET git/blobs/(\w+)")
def _blob(github, request, sha):
    content = github.git.raw("cat-file", "blob", sha)
    return Answer({"encoding": "base64", "content": base64.encodebytes(content).decode()})


@_route(r"GET tarball/(\w+)")
def _archive_link(github, request, commit):
    return Answer(
        status=302, headers={"Location": f"{github.origin}/download/archive/{commit}?signed=secret"}
    )


@_route(r"GET /download/archive/(\w+)")
def _archive(github, request, commit):
    return Answer(github.git.raw("archive", "--format=tar.gz", f"--prefix=pipelines-{commit[:7]}/", commit))


@_route("GET actions/artifacts")
def _artifacts(github, request):
    named = [found for found in github.artifacts if found["name"] == request.query.get("name", found["name"])]
    answer = _page(github, request, [{k: v for k, v in found.items() if k != "zip"} for found in named])
    return Answer({"total_count": len(named), "artifacts": answer.body}, headers=answer.headers)


@_route(r"GET actions/artifacts/(\d+)/zip")
def _artifact_link(github, request, id):
    if _with_id(github.artifacts, id)["expired"]:
        return _refusal(410, "Artifact has expired")
    return Answer(status=302, headers={"Location": f"{github.origin}/download/artifact/{id}?signed=secret"})


@_route(r"GET /download/artifact/(\d+)")
def _artifact(github, request, id):
    return Answer(_with_id(github.artifacts, id)["zip"])


@_route(r"GET issues/(\d+)/comments")
def _comments(github, request, number):
    return _page(github, request, github.comments_on(int(number)))


@_route(r"POST issues/(\d+)/comments")
def _new_comment(github, request, number):
    return _too_long(request) or Answer(
        github.add_comment(int(number), request.login, request.body["body"]), 201
    )


@_route(r"PATCH issues/comments/(\d+)")
def _edited_comment(github, request, id):
    """With write access, anyone's comment can be edited."""
    comment = _with_id(github.comments, id)
    if refusal := _too_long(request):
        return refusal
    comment["body"] = request.body["body"]
    github.change(comment["number"])
    return Answer(comment)


def _too_long(request):
    return (
        _refusal(422, "Validation Failed") if len(request.body["body"]) > _MOST_COMMENT_CHARACTERS else None
    )


def _with_id(items, id):
    return next(item for item in items if item["id"] == int(id))

"""As much of Slack as the app uses: the Web API, response URLs and Socket Mode. It enforces the limits."""

import json
import threading
from contextlib import contextmanager
from queue import Queue

from websockets.sync.server import serve

from callisto_dagster_tests.doubles.loopback import json_server

BOT_TOKEN, APP_TOKEN = "xoxb-test", "xapp-test"


def within_limits(message):
    blocks = message.get("blocks", [])
    tables = [block for block in blocks if block["type"] == "table"]
    sections = [block["text"] for block in blocks if block["type"] == "section"]
    return (
        len(blocks) <= 50
        and len(json.dumps(blocks)) <= 13_000
        and len(message["text"]) <= 4000
        and all(0 < len(text["text"]) <= 3000 and text["verbatim"] for text in sections)
        and len(tables) <= 1
        and all(len(table["rows"]) <= 100 and len(table["rows"][0]) <= 20 for table in tables)
    )


class Slack:
    def __init__(self):
        self.url = self.socket_url = None
        self.messages, self.acks, self.sockets = Queue(), Queue(), Queue()
        self.takes_blocks = True

    def answer(self, path, headers, body):
        token = APP_TOKEN if path.endswith("apps.connections.open") else BOT_TOKEN
        if path.startswith("/api/") and headers.get("authorization") != f"Bearer {token}":
            return 200, {"ok": False, "error": "invalid_auth"}
        if path.endswith("auth.test"):
            return 200, {"ok": True, "user": "callisto", "team": "Acme", "user_id": "UBOT", "bot_id": "B1"}
        if path.endswith("apps.connections.open"):
            return 200, {"ok": True, "url": self.socket_url}
        if not within_limits(body) or ("blocks" in body and not self.takes_blocks):
            return 200, {"ok": False, "error": "invalid_blocks"}
        self.messages.put(body | {"path": path})
        return 200, {"ok": True}

    def on_socket(self, socket):
        self.sockets.put(socket)
        for message in socket:
            self.acks.put(json.loads(message))


@contextmanager
def running_slack():
    slack = Slack()
    with json_server(slack.answer) as slack.url, serve(slack.on_socket, "127.0.0.1", 0) as sockets:
        slack.socket_url = f"ws://127.0.0.1:{sockets.socket.getsockname()[1]}/link"
        threading.Thread(target=sockets.serve_forever, daemon=True).start()
        yield slack

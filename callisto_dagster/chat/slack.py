"""The Slack app: mentions, direct messages and a slash command, each answered once."""

import logging
import os
import re
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from html import unescape
from typing import Any

from slack_bolt import Ack, App, Respond
from slack_bolt.adapter.socket_mode.builtin import SocketModeHandler
from slack_sdk import WebClient
from slack_sdk.errors import SlackApiError
from slack_sdk.http_retry.builtin_handlers import RateLimitErrorRetryHandler

from callisto_dagster.chat.ask import LONGEST_QUESTION, REMEMBERED, ask
from callisto_dagster.chat.reply import Turn
from callisto_dagster.model.errors import CallistoError, ConfigError, InputError, SourceError
from callisto_dagster.render.blocks.document import Block, Paragraph
from callisto_dagster.render.formats.document_json import Json
from callisto_dagster.render.formats.slack import slack_message
from callisto_dagster.services.questions.context import ContextCache
from callisto_dagster.services.workspace import Workspace

_MOST_KEPT = 2000
_PEOPLES_SUBTYPES = (None, "thread_broadcast", "file_share")
_MENTION = re.compile(r"<[@!][^>]*>")
# Slack links what looks like an address, such as `orders.id`, and keeps what was typed after a bar.
_LINK = re.compile(r"<(?:[^>|]*\|)?([^>]*)>")
_EMPHASIS = re.compile(r"(?<!\S)([*_~])(\S(?:.*?\S)?)\1(?![\w*])")

_log = logging.getLogger(__name__)


class _Bot:
    def __init__(self, workspace: Workspace) -> None:
        self._contexts = ContextCache(workspace, remote=True)
        self._lock = threading.Lock()
        self._seen: OrderedDict[Hashable, None] = OrderedDict()
        self._conversations: OrderedDict[Hashable, list[Turn]] = OrderedDict()

    def on_event(self, event: Json, client: WebClient) -> None:
        is_for_us = event["type"] == "app_mention" or event.get("channel_type") == "im"
        from_person = not event.get("bot_id") and event.get("subtype") in _PEOPLES_SUBTYPES
        # Slack's retries, and a direct message that is also a mention, repeat the same timestamp.
        if not (is_for_us and from_person and self._is_new((event["channel"], event["ts"]))):
            return
        channel, thread = event["channel"], event.get("thread_ts") or event["ts"]
        message = slack_message(self._answer(event.get("text", ""), (channel, thread)))
        place: Json = {"channel": channel, "thread_ts": thread, "unfurl_links": False, "unfurl_media": False}
        try:
            client.chat_postMessage(**place, **message)
        except SlackApiError as error:
            if "blocks" not in str(error.response.get("error")):
                raise
            client.chat_postMessage(**place, text=message["text"])

    def on_command(self, ack: Ack, command: Json, respond: Respond) -> None:
        ack()
        if self._is_new(command["response_url"]):
            blocks = self._answer(
                command.get("text", ""), (command.get("channel_id"), command.get("user_id"))
            )
            message = slack_message(blocks)
            if respond(**message).status_code != 200:
                respond(text=message["text"])

    def _is_new(self, key: Hashable) -> bool:
        with self._lock:
            if key in self._seen:
                return False
            _keep(self._seen, key, None)
            return True

    def _answer(self, text: str, conversation: Hashable) -> list[Block]:
        # The question is noted at once, so that a follow-up which comes before its answer still builds on it.
        turn = Turn(question_in(text))
        with self._lock:
            history = self._conversations.get(conversation, [])
            fits = len(turn.question) <= LONGEST_QUESTION
            _keep(self._conversations, conversation, [*history, turn][-REMEMBERED:] if fits else [])
        try:
            reply = ask(self._contexts.current(), turn.question, history)
        except InputError as error:
            return [Paragraph([f"Sorry: {error}"])]
        except Exception as error:  # Always reply, but keep our paths and settings out of Slack.
            _log.error(
                "A question from Slack failed: %s", error, exc_info=not isinstance(error, CallistoError)
            )
            return [Paragraph(["Sorry, I could not answer that. Callisto's log has the cause."])]
        answered = Turn(turn.question, reply.text[:LONGEST_QUESTION])
        with self._lock:
            turns = self._conversations.get(conversation, [])
            _keep(self._conversations, conversation, [answered if one is turn else one for one in turns])
        return reply.whole()


def _keep(kept: OrderedDict[Hashable, Any], key: Hashable, value: object) -> None:
    kept[key] = value
    kept.move_to_end(key)
    if len(kept) > _MOST_KEPT:
        kept.popitem(last=False)


def question_in(text: str) -> str:
    """
    >>> question_in("<@U1> rename *<http://orders.id|orders.id>* -&gt; order_id")
    'rename orders.id -> order_id'
    """
    text = _LINK.sub(r"\1", _MENTION.sub(" ", text[: 4 * LONGEST_QUESTION]))
    return unescape(_EMPHASIS.sub(r"\2", text)).strip(" ,:")


def slack_app(workspace: Workspace, signing_secret: str | None = None) -> App:
    """With no secret it is for Socket Mode, where nothing is signed."""
    app = App(
        token=_secret("SLACK_BOT_TOKEN", "the bot token (xoxb-) under OAuth & Permissions"),
        signing_secret=signing_secret,
        request_verification_enabled=signing_secret is not None,
        # A server starts whether Slack is up or not; Bolt then checks the token at the first request.
        token_verification_enabled=False,
    )
    app.client.retry_handlers.append(RateLimitErrorRetryHandler(max_retry_count=2))
    bot = _Bot(workspace)

    @app.event("app_mention")
    @app.event("message")
    def on_event(event: Json, client: WebClient) -> None:
        bot.on_event(event, client)

    @app.command(re.compile(".*"))
    def on_command(ack: Ack, command: Json, respond: Respond) -> None:
        bot.on_command(ack, command, respond)

    return app


def connect(workspace: Workspace, say: Callable[[str], None]) -> SocketModeHandler:
    """Opens the Socket Mode connection, which then runs on threads of its own."""
    token = _secret("SLACK_APP_TOKEN", "an app-level token (xapp-) with `connections:write`")
    app = slack_app(workspace)
    handler = SocketModeHandler(app, token)
    try:
        identity = app.client.auth_test()
        handler.connect()
    except SlackApiError as error:
        handler.close()
        problem = f"Slack refused a token: {error.response.get('error')}"
        raise ConfigError(problem, next_step="Check SLACK_BOT_TOKEN and SLACK_APP_TOKEN.") from None
    except OSError as error:
        handler.close()
        raise SourceError(f"Slack cannot be reached: {error}") from None
    say(f"Answering as @{identity.get('user')} in {identity.get('team')}.")
    return handler


def _secret(name: str, what: str) -> str:
    if value := os.environ.get(name, "").strip():
        return value
    raise ConfigError(f"{name} is not set", next_step=f"Set it to {what}, from the Slack app's settings.")

"""A model that follows a script, behind OpenAI's chat completions and Anthropic's messages."""

import json


class LanguageModel:
    """A step is words, a tool's name with its arguments, a status, raw bytes, or a function that gives one.

    The last step repeats for ever.
    """

    def __init__(self):
        self.script, self.requests, self.headers = [], [], []

    def answer(self, path, headers, body):
        self.requests.append(body)
        self.headers.append(headers)
        step = self.script[min(len(self.requests), len(self.script)) - 1]
        step = step() if callable(step) else step
        if isinstance(step, int):
            return step, {"error": {"message": f"refused {headers.get('authorization')}"}}
        if isinstance(step, bytes):
            return 200, step
        write = _completion if path.endswith("/chat/completions") else _message
        return 200, write(step, f"call_{len(self.requests)}") | {"id": "1", "model": body["model"]}


def _completion(step, call_id):
    message = {"role": "assistant", "content": step}
    if not isinstance(step, str):
        function = {"name": step[0], "arguments": json.dumps(step[1])}
        message |= {
            "content": None,
            "tool_calls": [{"id": call_id, "type": "function", "function": function}],
        }
    choice = {"index": 0, "message": message, "finish_reason": "stop" if message["content"] else "tool_calls"}
    return {"object": "chat.completion", "created": 1, "choices": [choice]}


def _message(step, call_id):
    if isinstance(step, str):
        content, reason = {"type": "text", "text": step}, "end_turn"
    else:
        content, reason = {"type": "tool_use", "id": call_id, "name": step[0], "input": step[1]}, "tool_use"
    usage = {"input_tokens": 1, "output_tokens": 1}
    return {
        "type": "message",
        "role": "assistant",
        "content": [content],
        "stop_reason": reason,
        "usage": usage,
    }

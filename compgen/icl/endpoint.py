"""A model behind an OpenAI-compatible completions endpoint, such as vLLM's or llama.cpp's."""

import concurrent.futures
import contextlib
import dataclasses
import functools
import hashlib
import json
import os
import threading
import urllib.parse
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from compgen.data.folders import cache_dir, drafting
from compgen.errors import RunFailed, UserError, at_least
from compgen.icl.connection import Absent, Connection


@dataclasses.dataclass(frozen=True)
class Endpoint:
    """`model` is the name to ask for. It may be left out if the server has only one."""

    model: str | None = None
    concurrency: int = 4
    retries: int = 8
    timeout: float = 600.0
    # The name of the environment variable that holds the key, which is never a setting itself.
    key_variable: str = "OPENAI_API_KEY"
    cache: bool = True

    def __post_init__(self) -> None:
        at_least(1, self, "concurrency")
        at_least(0, self, "retries")
        at_least(0.001, self, "timeout")
        if not (self.key_variable.isidentifier() and self.key_variable.isupper()):
            raise UserError(
                "Endpoint.key_variable is the name of an environment variable, such as "
                "OPENAI_API_KEY, and not the key."
            )


def is_endpoint(name: str) -> bool:
    return name.lower().startswith(("http://", "https://"))


def base_url(address: str) -> str:
    """The address under which `/completions` lies."""
    try:
        parts = urllib.parse.urlsplit(address)
        is_whole = bool(parts.hostname) and parts.port != 0
    except ValueError:
        is_whole = False
    if not is_whole:
        raise UserError("--model is not a valid address. One is http://localhost:8000/v1.")
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise UserError(
            "An endpoint's address is recorded, so it may hold no user, password or query. Put "
            "the key in OPENAI_API_KEY, and the model's name in Endpoint.model."
        )
    path = parts.path.rstrip("/").removesuffix("/completions")
    if path.endswith("/chat"):
        raise UserError("A prompt is plain text, not a chat. Give the address that ends in /v1.")
    return f"{parts.scheme}://{parts.netloc}{path or '/v1'}"


class Server:
    """Making one asks the server what it serves."""

    def __init__(self, address: str, settings: Endpoint) -> None:
        self.url = base_url(address)
        self._settings = settings
        self._connection = Connection(
            os.environ.get(settings.key_variable, "").strip(),
            key_variable=settings.key_variable,
            retries=settings.retries,
            timeout=settings.timeout,
        )
        served = self._served()
        self.model: str | None = settings.model or served.get("id")
        meta = served.get("meta") or {}
        # As vLLM and llama.cpp report it.
        self.context: int | None = (
            served.get("max_model_len") or meta.get("n_ctx") or meta.get("n_ctx_train")
        )

    def _served(self) -> Mapping[str, Any]:
        try:
            models = {m["id"]: m for m in self._connection.request(f"{self.url}/models")["data"]}
        except (Absent, KeyError, TypeError):
            return {}
        if self._settings.model:  # A server may answer to more names than it lists.
            return models.get(self._settings.model, {})
        if len(models) > 1:
            names = self._connection.quote(", ".join(models))
            raise UserError(
                f"{self.url} serves several models. Set Endpoint.model to one: {names}."
            )
        return next(iter(models.values()), {})

    @functools.cached_property
    def can_count(self) -> bool:
        """vLLM and llama.cpp lend their tokenizer. OpenAI's protocol has no route for that."""
        try:
            return self.count("a", retries=1) > 0
        except (UserError, RunFailed, KeyError, TypeError):
            return False

    def count(self, text: str, retries: int | None = None) -> int:
        body = {"prompt": text, "content": text, "add_special": True}
        url = f"{self.url.removesuffix('/v1')}/tokenize"
        return len(self._connection.request(url, self._named(body), retries=retries)["tokens"])

    def complete(
        self, prompts: Sequence[str], limit: int, on_batch: Callable[[int], None]
    ) -> list[tuple[str, bool]]:
        """Each prompt's greedy continuation, and whether it ended within `limit` tokens."""
        called_off = threading.Event()
        pool = concurrent.futures.ThreadPoolExecutor(self._settings.concurrency)
        try:
            futures = {
                p: pool.submit(self._complete, p, limit, called_off) for p in dict.fromkeys(prompts)
            }
            waiting = set(futures.values())
            while waiting:
                # Wakes now and then, so that `on_batch` can act on a signal.
                done, waiting = concurrent.futures.wait(waiting, 0.5, "FIRST_EXCEPTION")
                on_batch(len([future.result() for future in done]))
            return [futures[prompt].result() for prompt in prompts]
        finally:
            called_off.set()  # An answer that is on its way still reaches the cache.
            pool.shutdown(wait=False, cancel_futures=True)

    def _complete(self, prompt: str, limit: int, called_off: threading.Event) -> tuple[str, bool]:
        url = f"{self.url}/completions"
        body = self._named(
            {"prompt": prompt, "max_tokens": limit, "temperature": 0, "stop": ["\n"]}
        )
        key = hashlib.sha256(json.dumps([url, body]).encode()).hexdigest()
        path = cache_dir() / "responses" / key[:2] / f"{key}.json"
        if self._settings.cache:
            with contextlib.suppress(OSError, ValueError):
                text, finished = json.loads(path.read_bytes())
                return text, finished
        answer = self._connection.request(url, body, called_off=called_off)
        match answer:
            case {"choices": [{"text": str(text)} as choice, *_]}:
                finished = choice.get("finish_reason") != "length"
            case _:
                said = self._connection.quote(json.dumps(answer))
                raise RunFailed(f"{url} answered with no completion: {said}.")
        if self._settings.cache:
            with drafting(path) as draft:
                draft.write_text(json.dumps([text, finished]))
        return text, finished

    def _named(self, body: dict[str, Any]) -> dict[str, Any]:
        return {"model": self.model, **body} if self.model else body

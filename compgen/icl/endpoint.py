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
from typing import Any, NamedTuple

from compgen.data.folders import cache_dir, drafting
from compgen.errors import NoProbabilities, RunFailed, UserError, at_least
from compgen.icl.connection import Absent, Connection
from compgen.models.tokenizer import ANSWER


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


class Completion(NamedTuple):
    text: str
    finished: bool  # Whether it ended within the limit.
    log_probability: float | None = None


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
        self,
        prompts: Sequence[str],
        limit: int,
        on_batch: Callable[[int], None],
        n: int = 1,
        scored: bool = False,
    ) -> list[list[Completion]]:
        """Returns each prompt's greedy continuation, of up to `limit` tokens.

        The protocol has no beam search. For more than one, `2 n` samples join it, and all are
        sorted by their probability.
        """
        greedy: dict[str, Any] = {"max_tokens": limit, "temperature": 0, "stop": ["\n"]}
        options = [greedy | ({"logprobs": 1} if scored or n > 1 else {})]
        options += [
            options[0] | {"temperature": 1, "seed": seed} for seed in range(2 * n * (n > 1))
        ]

        def complete(prompt: str, called_off: threading.Event) -> list[Completion]:
            found = [self._ask({"prompt": prompt, **more}, called_off) for more in options]
            return sorted(found, key=lambda completion: -(completion.log_probability or 0))

        return self._each(complete, prompts, on_batch)

    def log_probability(self, prompts: Sequence[str], lines: Sequence[str]) -> list[float]:
        """Has the server echo each prompt and its line, with the tokens' log-probabilities."""

        def score(pair: tuple[str, str], called_off: threading.Event) -> float:
            body = {"prompt": "{} {}\n".format(*pair), "max_tokens": 1, "temperature": 0}
            found = self._ask(body | {"logprobs": 1, "echo": True}, called_off)
            assert found.log_probability is not None
            return found.log_probability

        return self._each(score, list(zip(prompts, lines, strict=True)), lambda done: None)

    def _each(
        self, work: Callable[..., Any], items: Sequence[Any], on_batch: Callable[[int], None]
    ) -> list[Any]:
        called_off = threading.Event()
        pool = concurrent.futures.ThreadPoolExecutor(self._settings.concurrency)
        try:
            futures = {item: pool.submit(work, item, called_off) for item in dict.fromkeys(items)}
            waiting = set(futures.values())
            while waiting:
                # Wakes now and then, so that `on_batch` can act on a signal.
                done, waiting = concurrent.futures.wait(waiting, 0.5, "FIRST_EXCEPTION")
                on_batch(len([future.result() for future in done]))
            return [futures[item].result() for item in items]
        finally:
            called_off.set()  # An answer that is on its way still reaches the cache.
            pool.shutdown(wait=False, cancel_futures=True)

    def _ask(self, body: dict[str, Any], called_off: threading.Event) -> Completion:
        url, body = f"{self.url}/completions", self._named(body)
        key = hashlib.sha256(json.dumps([url, body]).encode()).hexdigest()
        path = cache_dir() / "responses" / key[:2] / f"{key}.json"
        if self._settings.cache:
            with contextlib.suppress(OSError, ValueError):
                return Completion(*json.loads(path.read_bytes()))
        answer = self._connection.request(url, body, called_off=called_off)
        match answer:
            case {"choices": [{"text": str(text)} as choice, *_]}:
                found = Completion(text, choice.get("finish_reason") != "length")
            case _:
                said = self._connection.quote(json.dumps(answer))
                raise RunFailed(f"{url} answered with no completion: {said}.")
        if "logprobs" in body:
            echoed = "echo" in body
            if (total := _total(choice.get("logprobs"), echoed)) is None:
                kind = (
                    "given text (`echo` with `logprobs`)" if echoed else "its outputs (`logprobs`)"
                )
                raise NoProbabilities(f"The endpoint {self.url} gives no probabilities for {kind}.")
            found = found._replace(log_probability=total)
        if self._settings.cache:
            with drafting(path) as draft:
                draft.write_text(json.dumps(found))
        return found

    def _named(self, body: dict[str, Any]) -> dict[str, Any]:
        return {"model": self.model, **body} if self.model else body


def _total(logprobs: Any, echoed: bool) -> float | None:
    """Sums an answer's log-probabilities, as OpenAI and vLLM or as llama.cpp lay them out."""
    match logprobs:
        case {"tokens": [*tokens], "token_logprobs": [*values]} if len(tokens) == len(values):
            pass
        case {"content": [*entries]}:
            tokens, values = ([entry.get(key) for entry in entries] for key in ("token", "logprob"))
        case _:
            return None
    if echoed:
        # The line runs from the prompt's last `Out:` to a line break. Offsets can't say where, for
        # servers differ in whether they count a start token.
        starts = (n for n in reversed(range(len(tokens))) if "".join(tokens[:n]).endswith(ANSWER))
        first = next(starts, len(tokens))
        last = next((n for n in range(first, len(tokens)) if "\n" in tokens[n]), -1)
        values = values[first : last + 1]
    is_whole = values and all(isinstance(value, int | float) for value in values)
    return float(sum(values)) if is_whole else None

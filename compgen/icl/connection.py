"""JSON over HTTP to a model server, with retries. The key goes into one header and nowhere else."""

import logging
import random
import threading
import time
from collections.abc import Mapping
from typing import Any

import requests
import urllib3

from compgen.errors import RunFailed, UserError

logger = logging.getLogger(__name__)

FIRST_WAIT = 1.0
_LONGEST_BACKOFF = 60.0
_LONGEST_RETRY_AFTER = 3600.0
_PASSING = {408, 409, 425, 429, 500, 502, 503, 504, 529}


class Absent(UserError):
    """The server has no such route."""


class Rejected(UserError):
    """The server finds fault with a request's body, and `said` is how."""

    said = ""


class Connection:
    """Safe to share among threads."""

    def __init__(self, key: str, *, key_variable: str, retries: int, timeout: float) -> None:
        if not (key.isascii() and key.isprintable()):
            raise UserError(f"{key_variable} holds a character that no key has.")
        self._key = key
        self._key_variable = key_variable
        self._retries = retries
        self._timeout = timeout
        self._sessions = threading.local()
        self._has_answered = False
        # Retry-After speaks to the client, so it holds back every thread.
        self._quiet_until = 0.0

    def request(
        self,
        url: str,
        body: Mapping[str, Any] | None = None,
        *,
        retries: int | None = None,
        called_off: threading.Event | None = None,
    ) -> Any:
        """A GET, or with a body a POST. Setting `called_off` ends any wait for the next try."""
        retries = self._retries if retries is None else retries
        wait = 0.0
        for attempt in range(retries + 1):
            self._pause(wait, called_off or threading.Event())
            answer, problem = self._try(url, body)
            if problem is None:
                return answer
            wait = min(FIRST_WAIT * 2**attempt, _LONGEST_BACKOFF) * random.uniform(0.5, 1)
            if attempt < retries:
                shown = max(wait, self._quiet_until - time.monotonic())
                logger.warning("%s: %s. Trying again in %.0f s.", url, problem, shown)
        raise RunFailed(
            f"{url} failed {retries + 1} times, last with: {problem}. The same command resumes "
            "the run."
        )

    def _pause(self, seconds: float, called_off: threading.Event) -> None:
        until = time.monotonic() + seconds
        while not called_off.is_set():
            left = max(until, self._quiet_until) - time.monotonic()
            if left <= 0:
                return
            called_off.wait(left)
        raise RunFailed("The request was called off.")

    def _try(self, url: str, body: Mapping[str, Any] | None) -> tuple[Any, str | None]:
        """The answer, or a problem that may pass. One that will not is raised."""
        if not hasattr(self._sessions, "own"):
            self._sessions.own = requests.Session()
        try:
            response = self._sessions.own.request(
                "GET" if body is None else "POST",
                url,
                json=body,
                auth=self._authorize,
                timeout=self._timeout,
                allow_redirects=False,  # Prompts and the key go only where the user said.
            )
        except requests.Timeout:
            return None, f"no answer in {self._timeout:g} s (Endpoint.timeout)"
        except requests.RequestException as error:
            if not self._has_answered:
                raise UserError(
                    f"Cannot reach {url} ({type(error).__name__}). Check the address, and that "
                    "the server is running."
                ) from None
            return None, f"the connection failed ({type(error).__name__})"
        self._has_answered = True
        if response.status_code != 200:
            return None, self._refusal(url, response)
        try:
            return response.json(), None
        except ValueError:
            return None, f"an answer that is not JSON: {self.quote(response.text)}"

    def _refusal(self, url: str, response: requests.Response) -> str:
        status = response.status_code
        said = f"HTTP {status} {self.quote(response.text)}"
        if status in (401, 403):
            cure = "Check the key in" if self._key else "Put its key in"
            raise UserError(f"{url} answered {said}. {cure} {self._key_variable}.")
        if status in (404, 405, 501):
            raise Absent(f"{url} answered {said}. Check the address and Endpoint.model.")
        if response.is_redirect:
            place = self.quote(response.headers["Location"])
            raise UserError(f"{url} redirects to {place}. If you trust it, name it in --model.")
        if status in (400, 422):
            rejected = Rejected(f"{url} answered {said}.")
            rejected.said = response.text
            raise rejected
        if status not in _PASSING:
            raise UserError(f"{url} answered {said}.")
        try:
            wait = urllib3.Retry().parse_retry_after(response.headers.get("Retry-After", "0"))
        except urllib3.exceptions.InvalidHeader:
            wait = 0
        if wait > _LONGEST_RETRY_AFTER:
            raise RunFailed(
                f"{url} asks to be left alone for over an hour ({said}). The same command resumes "
                "the run."
            )
        self._quiet_until = max(self._quiet_until, time.monotonic() + wait)
        return said

    def quote(self, text: str) -> str:
        """A server's words, fit for a log. Some repeat the key that they refuse."""
        text = text.replace(self._key, "[key]") if self._key else text
        return repr(" ".join(text.split())[:300])

    def _authorize(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        if self._key:
            request.headers["Authorization"] = f"Bearer {self._key}"
        return request

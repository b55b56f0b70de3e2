"""A model behind an endpoint, in the place of one on this job's devices."""

from compgen.icl.endpoint import Endpoint, Server
from compgen.models.huggingface import causal, hub


class RemoteModel:
    """Making one asks the server what it serves. `tokenizer` names the one to count tokens with."""

    piece = 128  # How many prompts to complete between saves.

    def __init__(self, address: str, settings: Endpoint, tokenizer: str | None) -> None:
        self.server = Server(address, settings)
        self.name = self.server.model or self.server.url
        self.tokenizer = None
        if tokenizer:
            self.tokenizer = causal.read_tokenizer(hub.fetch(tokenizer, weights=False))

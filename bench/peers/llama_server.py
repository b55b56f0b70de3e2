"""llama.cpp's server on loopback, with float32 weights, keys and values."""

import atexit
import json
import os
import socket
import subprocess
import time
import urllib.request
from collections.abc import Callable, Mapping
from typing import Any


def prepare(job: Mapping[str, Any]) -> Callable[[], list[str]]:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [os.environ["BENCH_LLAMA_SERVER"], "--model", os.environ["BENCH_GGUF"]]
    command += ["--host", "127.0.0.1", "--port", str(port), "--threads", str(os.cpu_count())]
    command += ["--cache-type-k", "f32", "--cache-type-v", "f32", "--parallel", "1"]
    server = subprocess.Popen(command, stderr=subprocess.DEVNULL)
    atexit.register(server.terminate)
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def complete(prompt: str) -> str:
        # With its cache on, the second round would not read the prompts at all.
        body = {"prompt": prompt, "cache_prompt": False, "n_predict": job["limit"]}
        body |= {"temperature": 0, "stop": ["\n"]}
        with opener.open(f"http://127.0.0.1:{port}/completion", json.dumps(body).encode()) as reply:
            return json.load(reply)["content"].strip()

    while server.poll() is None:
        try:
            complete(job["prompts"][0][:200])
            return lambda: [complete(prompt) for prompt in job["prompts"]]
        except OSError:  # It is still loading.
            time.sleep(0.2)
    raise SystemExit(f"{command} failed.")

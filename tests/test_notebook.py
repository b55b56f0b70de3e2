"""Runs in a real Jupyter kernel."""

import pytest

from compgen.records.saved_run import SavedRun
from compgen.training.checkpoints import Checkpoints
from tests import tiny

manager = pytest.importorskip("jupyter_client.manager")


def test_one_bar_a_table_an_interrupt_and_a_second_run(tiny_t5, tmp_path):
    kernel = manager.KernelManager(transport="ipc", ip=str(tmp_path / "socket"))
    kernel.start_kernel(cwd=tmp_path)
    client = kernel.client()

    def cell(code, hook=lambda message: None):
        messages = []
        client.execute_interactive(
            code, output_hook=lambda m: (messages.append(m), hook(m)), timeout=300
        )
        return lambda kind: [m["content"] for m in messages if m["msg_type"] == kind]

    def interrupt(message):
        if "waiting" in message["content"].get("text", ""):
            kernel.interrupt_kernel()

    try:
        client.start_channels()
        client.wait_for_ready(120)
        cell(
            f"import compgen, time\ntask = compgen.Task(name='<b>', **{tiny.SPLITS})\n"
            f"options = dict(model={str(tiny_t5)!r}, steps=60, batch_size=8, limit=2)\n"
            "def wait(at):\n    print('waiting', flush=True)\n    time.sleep(3)"
        )
        shown = cell("compgen.run(task, out='a', callbacks=[wait], **options)", interrupt)
        assert "the work is saved" in shown("error")[0]["evalue"]
        assert 10 <= Checkpoints(SavedRun(tmp_path / "a").checkpoints).last().step < 60
        for out in ("a", "b"):
            shown = cell(f"compgen.run(task, out={out!r}, **options)")
            assert shown("error") == []
            (bar,) = shown("display_data")
            updates = [update["data"]["text/plain"] for update in shown("update_display_data")]
            assert "<progress" in bar["data"]["text/html"]
            assert any(text.startswith("step 60/60") for text in updates)
            assert updates[-1].startswith("decoding test 2/2")
            table = shown("execute_result")[0]["data"]["text/html"]
            assert "<td>exact match</td>" in table and "on &lt;b&gt;" in table
    finally:
        client.stop_channels()
        kernel.shutdown_kernel(now=True)

import pytest

import compgen


@pytest.fixture(scope="session")
def run_tiny(tiny_t5, tiny_task):
    """`compgen.run` on the tiny model. Runs that keep these defaults share compiled programs."""

    def run(out, *, task=tiny_task, gin=(), **options):
        options = {
            "model": tiny_t5,
            "steps": 300,
            "batch_size": 8,
            "learning_rate": 0.01,
            **options,
        }
        gin = {"Evaluation.max_output_tokens": 24, **dict(gin)}
        return compgen.run(task, out=out, gin=gin, **options)

    return run


@pytest.fixture(scope="session")
def tiny_run(run_tiny, tmp_path_factory):
    """A finished run. Copy it before changing it."""
    folder = tmp_path_factory.mktemp("runs") / "tiny"
    run_tiny(folder)
    return folder

"""Files for the tests of benchmarks: a data folder of the test's own, and the references."""

import gzip


def use_data_folder(folder, monkeypatch, files):
    """Makes `folder` the data folder, with these texts in it, and gives the test a new cache."""
    (folder / "data").mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        path = folder / "data" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(gzip.compress(text.encode()) if name.endswith(".gz") else text.encode())
    monkeypatch.setenv("COMPGEN_DATA_DIR", str(folder / "data"))
    monkeypatch.setenv("COMPGEN_CACHE_DIR", str(folder / "cache"))
    return folder / "data"


def table(path):
    """The rows of a TSV file, read without compgen."""
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as file:
        return [line.rstrip("\n").split("\t") for line in file]


def pairs(examples):
    return [(example.input, example.target) for example in examples]

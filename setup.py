"""Package discovery. Everything else is in pyproject.toml.

`compgen/tasks`, `compgen/launch` and `compgen/gin` are links to top-level folders. Discovery
follows them, which a `package_dir` mapping does not survive inside the checkout.
"""

from setuptools import find_namespace_packages, setup

setup(
    packages=find_namespace_packages(include=["compgen*"], exclude=["*.__pycache__"]),
    package_data={"": ["*.gin", "*.html", "*.css", "*.js", "*.csv", "*.json", "*.sh", "py.typed"]},
)

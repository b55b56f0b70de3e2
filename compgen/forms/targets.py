"""Target forms: how a model writes a target, where that is not as the task spells it."""

from collections.abc import Iterable
from typing import Any

from compgen.errors import UserError
from compgen.forms import plugins


class TargetForm:
    """The model learns to write this form, and is scored on the original. This one is the same."""

    def write(self, target: str) -> str:
        return target

    def read(self, output: str) -> str | None:
        """Returns the target that an output stands for, or None if it stands for none."""
        return output


FORMS: dict[str, Any] = {"original": TargetForm}


def named(name: str | None) -> TargetForm:
    form = plugins.choose("target form", name or "original", FORMS)
    if not (isinstance(form, type) and issubclass(form, TargetForm)):
        raise UserError(f"{name} must be a subclass of compgen.forms.TargetForm.")
    return form()


def check_round_trip(form: TargetForm, targets: Iterable[str]) -> None:
    for target in targets:
        written = form.write(target)
        back = form.read(written) if isinstance(written, str) else None
        if back is None or back.split() != target.split():
            raise UserError(
                f"The form {type(form).__name__} writes {target!r:.200} as {written!r:.200}, and "
                f"reads that back as {back!r:.200}. It must give back every training target."
            )

"""Target forms: how a model writes a target, where that is not as the task spells it."""

from collections.abc import Iterable

from compgen.errors import UserError


class TargetForm:
    """The model learns to write this form, and is scored on the original. This one is the same."""

    def write(self, target: str) -> str:
        return target

    def read(self, output: str) -> str | None:
        """Returns the target that an output stands for, or None if it stands for none."""
        return output


def check_round_trip(form: TargetForm, targets: Iterable[str]) -> None:
    for target in targets:
        written = form.write(target)
        back = form.read(written) if isinstance(written, str) else None
        if back is None or back.split() != target.split():
            raise UserError(
                f"The form {type(form).__name__} writes {target!r:.200} as {written!r:.200}, and "
                f"reads that back as {back!r:.200}. It must give back every target."
            )

"""How a database differs from standard SQL, with its default settings."""

from typing import NamedTuple


class Traits(NamedTuple):
    # Whether its functions were compared with a server's. Others get only the standard ones.
    is_checked: bool = False
    ignores_case: bool = False
    ignores_accents: bool = False
    ignores_end_spaces: bool = False
    like_escape: str = ""
    like_has_classes: bool = False  # As in `[a-c]%`.
    averages_integers: bool = False  # To an integer.
    empty_is_null: bool = False


_SQL_SERVER = Traits(
    ignores_case=True, ignores_end_spaces=True, like_has_classes=True, averages_integers=True
)
_TRAITS = {
    "postgres": Traits(is_checked=True, like_escape="\\"),
    "mysql": Traits(is_checked=True, ignores_case=True, ignores_accents=True, like_escape="\\"),
    "tsql": _SQL_SERVER,
    "fabric": _SQL_SERVER._replace(ignores_case=False),
    "singlestore": Traits(ignores_case=True, ignores_accents=True, ignores_end_spaces=True),
    "teradata": Traits(ignores_case=True, ignores_end_spaces=True),
    "redshift": Traits(averages_integers=True),
    "oracle": Traits(empty_is_null=True),
    "exasol": Traits(empty_is_null=True),
}


def traits_of(dialect: str) -> Traits:
    return _TRAITS.get(dialect, Traits())

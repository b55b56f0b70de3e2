"""Grammars for COGS's variable-free forms, in which a word has roles and a word fills each.

The loose grammar has one class of word. The tight one tells classes apart by their roles, as verbs
are from nouns, and fills a role only with the classes that filled it in training. Within a class
all words are alike, since COGS tests a word in roles that it has never had.
"""

from collections.abc import Callable, Iterator, Sequence

from compgen.forms.grammars.grammar import ROOT, Production
from compgen.forms.tree import Tree

_STAR = "* "


def productions(
    trees: Sequence[Tree], spell: Callable[[str], tuple[str, ...]], *, tight: bool
) -> Iterator[Production]:
    words = list(trees)
    for word in words:  # Grows.
        words += [filler for role in word.children for filler in role.children]
    roles = [role for word in words for role in word.children]
    owners = _owners(words) if tight else dict.fromkeys((role.label for role in roles), 0)
    inner = [role.children[0] for role in roles]

    classes: dict[str, set[int]] = {_name(word): set() for word in words}
    for word in words:
        classes[_name(word)].update(owners[role.label] for role in word.children)
    # A word that never has a role is like those that sometimes have none. One that is seen only
    # on its own could be anything.
    every = set(owners.values()) or {0}
    bare = set().union(*(classes[_name(word)] for word in inner if not word.children))
    bare = (bare or {len(every)}) if tight else every
    for name in map(_name, inner):
        classes[name] = classes[name] or bare
    every |= bare
    classes = {name: found or every for name, found in classes.items()}
    starred = {c for word in words if word.label.startswith(_STAR) for c in classes[_name(word)]}

    for name, found in classes.items():
        yield from (Production(f"##NAME_{c}", spell(name)) for c in found)
    for c in every:
        term, label, role, listed = (f"##{kind}_{c}" for kind in ("TERM", "LABEL", "ROLE", "ROLES"))
        yield Production(label, (f"##NAME_{c}",))
        yield Production(term, (label, "(", listed, ")"))
        yield from (Production(listed, right) for right in ((role,), (role, ",", listed)))
        if c in starred or not tight:
            yield Production(label, ("*", f"##NAME_{c}"))
        if c in bare:
            yield Production(term, (label,))
    for tree in trees:
        kind = "LABEL" if tight and not tree.children else "TERM"
        yield from (Production(ROOT, (f"##{kind}_{c}",)) for c in classes[_name(tree)])
    for key, c in {(role.label, c) for role in roles for c in classes[_name(role.children[0])]}:
        name = f"##KEY_{owners[key]}_{c}"
        yield Production(f"##ROLE_{owners[key]}", (name, "=", f"##TERM_{c}"))
        *start, last = spell(key)  # In `nmod . in`, a slot of CSL's may stand for the last part.
        yield Production(name, (*start, f"{name}_END" if start else last))
        if start:
            yield Production(f"{name}_END", (last,))


def _name(word: Tree) -> str:
    return word.label.removeprefix(_STAR)


def _owners(words: Sequence[Tree]) -> dict[str, int]:
    """Each role's class. Two roles have the same if some word takes both."""
    taken: dict[str, set[str]] = {}
    for word in words:
        taken.setdefault(_name(word), set()).update(role.label for role in word.children)
    groups: list[set[str]] = []
    for keys in filter(None, taken.values()):
        joined = keys.union(*(group for group in groups if group & keys))
        groups = [*(group for group in groups if not group & keys), joined]
    return {key: number for number, group in enumerate(sorted(groups, key=min)) for key in group}

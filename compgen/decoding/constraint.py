"""Which tokens keep an output within a grammar. The engine is llguidance.

It matches bytes, and knows nothing of our tokens' rules: that `a(` is two and `ab` one. So it is
shown each model token with a mark after every sign. A word then needs a space or a mark before
it, and a sign needs neither. A token that ends an output ends with a second mark, and one that
may begin it, such as BART's `<s>`, is a third.
"""

import functools
import re
import string
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from compgen.errors import RunFailed, UserError
from compgen.forms.grammars import symbols
from compgen.forms.grammars.grammar import ROOT, Grammar
from compgen.models import escapes
from compgen.models.tokenizer import Tokenizer
from compgen.models.vocabulary import token_bytes

Matcher = Any  # llguidance's state, after some tokens.

_MARK, _END, _BEGIN = "\x01", "\x02", "\x03"
_NEVER = b"\xff<unused>"  # How llguidance spells a token that no text has.
_SQL_LITERALS = (symbols.STRING, symbols.QUOTED, symbols.QUOTED_NAME, symbols.NUMBER)
_NO_TOKEN = "NoExtensionBias"  # Its error for an empty mask.


class Constraint:
    def __init__(
        self, grammar: Grammar, tokenizer: Tokenizer, stop_ids: Sequence[int], vocab_size: int
    ) -> None:
        import llguidance

        vocabulary = _Vocabulary(tokenizer, stop_ids, vocab_size, grammar.signs)
        self._words = -(-len(vocabulary.tokens) // 32)
        self._engine = llguidance.LLTokenizer(llguidance.TokenizerWrapper(vocabulary), slices=[])
        self._grammar, self._tokenizer, self._opening = grammar, tokenizer, vocabulary.opening
        self._compiled = functools.lru_cache(64)(self._compile)
        self._start = self._compile(grammar)

    def _compile(self, grammar: Grammar) -> Matcher:
        import llguidance

        lark = llguidance.LLMatcher.grammar_from_lark(_lark(grammar, self._tokenizer))
        limits = llguidance.LLParserLimits(initial_lexer_fuel=100_000_000, step_lexer_fuel=10**7)
        start = llguidance.LLMatcher(self._engine, lark, log_level=0, limits=limits)
        if not start.consume_token(self._opening):
            raise UserError(f"llguidance can't use this grammar: {start.get_error()[:300]}")
        self.mask({0: start}, 1)  # So that the copies start warm.
        return start

    def start(self, text: str | None = None) -> Matcher:
        """For this input, if one is given and the grammar depends on it."""
        own = self._grammar if text is None else self._grammar.for_input(text)
        return (self._start if own is self._grammar else self._compiled(own)).deep_copy()

    @staticmethod
    def after(matcher: Matcher, token: int) -> Matcher | None:
        """Returns a copy that has moved on, or None if the token is not allowed."""
        matcher = matcher.deep_copy()
        return matcher if Constraint.takes(matcher, token) else None

    @staticmethod
    def takes(matcher: Matcher, token: int) -> bool:
        """Moves on if the token is allowed. It costs far less than a mask."""
        return matcher.try_consume_tokens([token]) == 1

    def mask(self, matchers: Mapping[int, Matcher], rows: int) -> np.ndarray:
        """[rows, words], with a bit for each token. A row with no matcher allows none.

        Nor does one at a dead end, where the vocabulary can't spell what the grammar needs next.
        """
        from llguidance.numpy import fill_next_token_bitmask

        mask = np.zeros((rows, self._words), np.int32)
        for row, matcher in matchers.items():
            fill_next_token_bitmask(matcher, mask, row)
            if matcher.is_error():
                reason = matcher.get_error().partition("\n")[0]  # The engine's state follows.
                if reason != _NO_TOKEN:
                    raise RunFailed(f"Constrained decoding failed: {reason[:300]}")
                mask[row] = 0
        return mask


class _Vocabulary:
    """What llguidance asks of a tokenizer. Two tokens are added after the model's own."""

    bos_token_id = None

    def __init__(self, tokenizer: Tokenizer, stops: Sequence[int], size: int, signs: str) -> None:
        ends = set(stops)
        self.tokens = []
        for number, text in enumerate(token_bytes(tokenizer, size)):
            if number in ends:
                text = (text or b"").partition(b"\n")[0]
            if number in tokenizer.target_prefix:
                self.tokens.append(_BEGIN.encode())
            elif text is None or re.search(b"[\x01-\x03\xff]", text):
                self.tokens.append(_NEVER)
            else:
                marked = _marked(text.decode("utf-8", "surrogateescape"), signs)
                marked += _END * (number in ends)
                self.tokens.append(marked.encode("utf-8", "surrogateescape") or _NEVER)
        self.opening, self.eos_token_id = size, size + 1
        self.tokens += [_MARK.encode(), _NEVER]

    def __call__(self, text: bytes) -> list[int]:
        """Only forcing tokens would need this, and any spelling of a text is allowed."""
        return []


def _marked(text: str, signs: str) -> str:
    return "".join(c + _MARK * symbols.touches(c, signs) for c in text)


def _exactly(text: str) -> str:
    return "".join(c if c.isalnum() else f"\\x{{{ord(c):x}}}" for c in text)


def _either(texts: Iterable[str]) -> str:
    return f"({'|'.join(map(_exactly, texts))})"


def _lark(grammar: Grammar, tokenizer: Tokenizer) -> str:
    """The terminals that are a nonterminal's whole right side share a lexeme, which is faster."""
    names = {name: f"n{number}" for number, name in enumerate(grammar.nonterminals)}
    lexicon = _Lexicon(grammar, tokenizer)
    lexemes: dict[str, str] = {}

    def lexeme(*terminals: str) -> str:
        return lexemes.setdefault("|".join(map(lexicon.regex, terminals)), f"T{len(lexemes)}")

    rights: dict[str, list[str]] = {name: [] for name in names}
    alone: dict[str, list[str]] = {}
    for left, right in grammar.productions:
        if len(right) == 1 and right[0] not in names:
            alone.setdefault(left, []).append(right[0])
        else:
            rights[left].append(" ".join(names.get(symbol) or lexeme(symbol) for symbol in right))
    for left, terminals in alone.items():
        rights[left].append(lexeme(*terminals))
    begin = f"/{_exactly(_BEGIN)}/? " * len(tokenizer.target_prefix)
    return "\n".join(
        [
            '%llguidance {"no_forcing": true}',
            f"start: {begin} {names[ROOT]} /{lexicon.gap}{_exactly(_END)}/",
            *(f"{names[left]}: {' | '.join(choices)}" for left, choices in rights.items()),
            *(f"{name}: /{regex}/" for regex, name in lexemes.items()),
        ]
    )


class _Lexicon:
    """Terminals as regular expressions over marked and escaped text, each with the gap before."""

    def __init__(self, grammar: Grammar, tokenizer: Tokenizer) -> None:
        self._signs, self._tokenizer = grammar.signs, tokenizer
        self._mark = mark = _exactly(_MARK)
        space = rf"[ \t\r\n]{{1,{1 if tokenizer.escapes else grammar.spaces}}}"
        self.gap = f"{mark}?({space})?"
        self._break = f"({mark}({space})?|{space})"

    def regex(self, terminal: str) -> str:
        if terminal in _SQL_LITERALS and symbols.sql_escape(self._signs):
            return self._sql_literal(terminal)
        if terminal in symbols.CLASSES:
            return (self.gap if terminal == symbols.STRING else self._break) + self._class(terminal)
        token = symbols.token_of(terminal)
        if token[0] == token[-1] == '"' and symbols.sql_escape(self._signs):
            return self.gap + _either(self._spellings(token))  # It ends where its class does.
        if symbols.touches(token, self._signs):  # Its last mark is the next token's gap.
            return self.gap + _either(t.removesuffix(_MARK) for t in self._spellings(token))
        return self._break + _either(self._spellings(token))

    def _spellings(self, text: str) -> list[str]:
        """An added token such as " <" is not escaped, and is only read after a space."""
        escape = self._tokenizer.escape
        both = [escape(text), *[escape(f"a {text}")[2:]] * bool(self._tokenizer.added)]
        return [_marked(spelt, self._signs) for spelt in dict.fromkeys(both)]

    def _class(self, name: str) -> str:
        """The patterns of `symbols.CLASSES`, with each character as the model writes it."""
        one, other = self._one_of, self._any_but
        if name == symbols.STRING:
            quote, backslash = one('"'), one("\\")
            inner = other('"\\')
            closing = quote.replace(self._mark, "")
            return f"{quote}({inner}|{backslash}{other('')})*{closing}"
        if name == symbols.QUOTED:
            quote = one("'")
            inner, edge = (other("'\"()[]{}", spaces=spaces) for spaces in (True, False))
            return f"{quote}({edge}({inner}*{edge})?)?{quote}"
        if name == symbols.WORD and "<" in self._signs:
            # An identifier. The lexer never goes back by even a byte, so a word must not go on
            # with any character that starts as an escape does: it could not turn out to be <.
            backtick = "" if symbols.sql_escape(self._signs) else "`"
            return rf"[[\w{backtick}$]--[\x{{80}}-\x{{bf}}]]+"
        if name == symbols.WORD:
            return other(self._signs.replace("'", ""), spaces=False) + "+"
        digit, sign, point = one(string.digits), one("+-"), one(".")
        if name == symbols.INTEGER:
            return f"{digit}+"
        decimal = f"({digit}+{point}?{digit}*|{point}{digit}+)"
        return f"{sign}?{decimal}({one('eE')}{sign}?{digit}+)?{one('L')}?"

    def _sql_literal(self, name: str) -> str:
        """Each with the gap before it. Its last mark stays, since a second quote may follow."""
        one, other = self._one_of, self._any_but
        if name == symbols.NUMBER:
            digit, point = one(string.digits), one(".")
            power = f"({one('eE')}{one('+-')}?{digit}+)"
            decimal = f"({digit}+{point}{digit}*|{point}{digit}+){power}?|{digit}+{power}"
            return f"{self._break}({decimal}|0{one('xX')}{one(string.hexdigits)}+)"
        if name == symbols.QUOTED_NAME:
            ticked = f"{self._break}{one('`')}{other('`')}+{one('`')}"
            return (
                f"({ticked}|{self.gap}{one('[')}{other('[]')}+{one(']').replace(self._mark, '')})"
            )
        sign = '"' if name == symbols.STRING else "'"
        quote, inner = one(sign), other(sign)
        if symbols.sql_escape(self._signs) == symbols.BACKSLASHED:
            inner = other(sign + "\\") + "|" + one("\\") + other("")
        before = self.gap if sign == '"' else f"{self._break}{one(symbols.STRING_PREFIXES)}?"
        return f"{before}{quote}({inner}|{quote}{quote})*{quote}"

    def _one_of(self, characters: Iterable[str]) -> str:
        return _either(spelt for c in characters for spelt in self._spellings(c))

    def _any_but(self, characters: str, *, spaces: bool = True) -> str:
        barred = _exactly(characters + _MARK + _END + _BEGIN) + ("" if spaces else r"\s")
        if not self._tokenizer.escapes:
            return f"([^{barred}]{self._mark}?)"
        marker = _exactly(escapes.MARKER)
        lacking = [c for c in map(chr, range(33, 127)) if self._tokenizer.lacks(c)]
        escaped = self._one_of(c for c in (escapes.MARKER, *lacking) if c not in characters)
        by_code_point = f"{marker}(a[1-9a-f]|[b-f][0-9a-f]|[1-9a-f][0-9a-f]{{2,4}})»"  # Past ASCII.
        return f"([^{barred}{marker}]{self._mark}?|{escaped}|{by_code_point})"

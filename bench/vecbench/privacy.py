"""Keeps secrets and the home folder's path out of whatever a command writes or prints.

A secret is known by where it stands: under a name such as `password`, or in a URL. Once `learn` has met one there,
its value is hidden anywhere, as in a traceback.
"""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import count
from pathlib import Path
from typing import Any
from urllib.parse import quote

HIDDEN, HOME = "<hidden>", "<home>"
_SECRET_ENDINGS = re.compile(
    r"(^|_)(pass|pw|auth|authorization|credentials?|creds|cookies?|dsn|webhook(_url)?|bearer|jwt|token|(?<=_)pwd)$"
    r"|(password|passwd|passphrase|secret|(api|access|auth|bot|hf)token)s?$"
    r"|(api|access|secret|private|licen[cs]e|auth|app|account|client|wandb|comet|ssh|encryption|signing)_?key(_id)?$"
)
_HARMLESS_NAMES = re.compile(
    r"^(use|no|with|has|is|ask|require|show|allow|can|enable|skip|num|n|max|min)_"
    r"|(^|_)((pad|eos|bos|unk|sep|cls|mask|start|end|stop|per)_token|(forward|backward|first|second|low|high)_pass)$"
)
_AMBIGUOUS_ENDINGS = re.compile(r"(^|_)(key|sig|signature|pat)$")
"""Such as `obs_key`. Under these names, only a value that looks random is a secret."""
_RANDOM = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w+/=%.-]{16,}|(?=.*\d.*\d)(?=.*[A-Za-z])[A-Za-z\d]{6,}")
_PLACEHOLDERS = {
    *("dummy", "test", "none", "null", "true", "false", "empty", "default"),
    *("password", "secret", "token", "bearer", "basic"),
}
_SHORTEST_ANYWHERE = 4
"""A shorter secret is hidden only where it stands as one, since it would be found in every other word."""
_LONGEST_WORD = 9

_NAME = r"(?P<name>[A-Za-z][\w.-]{0,60})"
_QUOTED = r"""(?P<quote>\\?["'])(?P<secret>(?:\\.|[^\\\n])+?)(?P=quote)"""
_BARE = r"""(?P<secret>[^\s"'`,;&(){}\[\]=\\-][^\s"'`,;&(){}\[\]\\]{0,4000})"""
_GIVEN = rf"""(?<![\w.]){_NAME}\\?["']?[ \t]*[:=][ \t]*"""
_FLAG = rf"(?<![\w-])--?{_NAME}"
_IN_CODE = (
    rf"{_GIVEN}(?={_QUOTED})",
    rf"{_GIVEN}(?=(?P<secret>\d+)[,)}}])",
    rf"{_FLAG} +(?={_QUOTED})",
    rf"{_FLAG}[ =](?={_BARE})",
    rf"[?&]{_NAME}=(?={_BARE})",
    rf"(?i)[?&](?:[\w-]*signature|sig|key)={_BARE}",
    r"""://[^\s/:"']*:(?P<secret>[^\s/"']+)@""",
    r"://(?P<secret>[\w-]{16,})@",
    r"\b(?:Bearer|Basic) (?P<secret>(?=[A-Za-z]*[\d=_])[\w+/=.~-]{8,})",
    r"(?:hooks\.slack\.com/services|discord(?:app)?\.com/api/webhooks)/(?P<secret>[\w/-]+)",
    r"\b(?P<secret>(?:sk-|gh[pousr]_|github_pat_|glpat-|hf_|xox[abp]-|wandb_v1_)(?=[\w-]*[^\W_]{16})[\w-]{20,}|AKIA[A-Z\d]{16})",
)
_IN_TEXT = (*_IN_CODE, rf"(?![A-Z][a-z]+: [a-z]+\b){_GIVEN}(?={_BARE})")
"""In source code, a word without quotes is a variable. In text, "Pass: no case..." is a sentence."""

_learned: set[str] = set()


def _is_secret(name: object, value: object) -> bool:
    if value is None or isinstance(value, bool) or str(value).lower() in ("", "none", "null", "true", "false"):
        return False
    words = re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", "_", str(name)).strip("_").lower()
    if _AMBIGUOUS_ENDINGS.search(words) and _RANDOM.fullmatch(str(value)):
        return True
    return bool(_SECRET_ENDINGS.search(words)) and not _HARMLESS_NAMES.search(words)


def _spans(text: str, pattern: str) -> Iterator[tuple[int, int]]:
    for found in re.finditer(pattern, text):
        if "name" not in found.re.groupindex or _is_secret(found["name"], found["secret"]):
            yield found.span("secret")


@lru_cache(maxsize=1024)
def _by_position(text: str, patterns: tuple[str, ...]) -> str:
    for pattern in patterns if re.search("[A-Za-z]", text) else ():  # Most cells of a table are numbers.
        for start, end in reversed(list(_spans(text, pattern))):
            text = text[:start] + HIDDEN + text[end:]
    return text


def _flag_value(words: list[Any] | tuple[Any, ...], place: int) -> str | None:
    """The secret in that word of a command, which may hold spaces and quotes."""
    word, before = words[place], words[place - 1] if place else None
    if not isinstance(word, str):
        return None
    if (found := re.fullmatch(rf"[-+]*{_NAME}=(.+)", word, re.DOTALL)) and _is_secret(found[1], found[2]):
        return found[2]
    follows_flag = isinstance(before, str) and re.fullmatch(_FLAG, before) and not word.startswith("--")
    return word if follows_flag and _is_secret(before, word) else None


def _secrets(value: Any, is_secret: bool = False) -> Iterator[str]:
    if isinstance(value, Mapping):
        for name, own in value.items():
            yield from _secrets(own, is_secret or _is_secret(name, own))
    elif isinstance(value, list | tuple):
        for place, own in enumerate(value):
            if type(own) in (int, float) and not is_secret:  # An axis may have a great many.
                continue
            yield from _secrets(own, is_secret)
            yield _flag_value(value, place) or ""
    elif is_secret:
        yield str(value)
    elif isinstance(value, str):
        yield from (value[start:end] for pattern in _IN_TEXT for start, end in _spans(value, pattern))


def learn(value: Any) -> None:
    """Note the secrets in settings, in a command's words or in variables, and those in this process's variables."""
    for secret in _secrets([value, dict(os.environ)]):
        if len(secret) >= _SHORTEST_ANYWHERE and secret.lower() not in _PLACEHOLDERS and secret not in HIDDEN:
            _learned.update(
                [secret, repr(secret)[1:-1], json.dumps(secret)[1:-1], quote(secret.encode(errors="replace"), "")]
            )


def home_in_json() -> str:
    return json.dumps(str(Path.home()).rstrip("/"))[1:-1]


@lru_cache(maxsize=1)
def _home_pattern(home: str) -> re.Pattern[str]:
    paths = (str(Path(home)), Path(home).as_posix(), str(Path(home).resolve()), home_in_json())
    spellings = "|".join(re.escape(path.rstrip("/")) for path in paths if path.rstrip("/")) or "(?!)"
    return re.compile(rf"(?:(?<![\w./-])|(?<=://)|(?<=:///)|(?<=\\n))({spellings})(?![\w-]|\.\w)")


def hide_home(text: str, shown: str = HOME) -> str:
    return _home_pattern(os.path.expanduser("~")).sub(shown, text)  # noqa: PTH111


def hide_by_position(text: str) -> str:
    """Unlike `hide`, this gives the same in every process, whatever it has learned."""
    return hide_home(_by_position(text, _IN_TEXT))


def _as_pattern(secret: str, is_code: bool) -> str:
    """A password may be an ordinary word, as in `train.py` or `def train()`."""
    if secret.isalpha() and len(secret) < _LONGEST_WORD:
        return rf"""(?<=["']){secret}(?=["'])""" if is_code else rf"(?<![\w/.-]){secret}(?![\w/-]|\.\w)"
    return re.escape(secret) if len(secret) >= 2 * _SHORTEST_ANYWHERE else rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])"


def hide(text: str, *, home: str = HOME, is_code: bool = False) -> str:
    for secret in sorted(_learned, key=len, reverse=True):
        if secret in text:
            text = re.sub(_as_pattern(secret, is_code), HIDDEN, text)
    return hide_home(_by_position(text, _IN_CODE if is_code else _IN_TEXT), home)


def hide_values(value: Any) -> Any:
    """For kwargs, or a command's words. It goes by position, as `hide_by_position` does."""
    if isinstance(value, Mapping):
        return {name: HIDDEN if _is_secret(name, own) else hide_values(own) for name, own in value.items()}
    if isinstance(value, list | tuple):
        secrets = (_flag_value(value, place) for place in range(len(value)))
        pairs = zip(value, secrets, strict=True)
        return [own.removesuffix(secret) + HIDDEN if secret else hide_values(own) for own, secret in pairs]
    return hide_by_position(value) if isinstance(value, str) else value


def distinct(names: Iterable[str]) -> list[str]:
    """Names that differed only in what is now hidden get a number."""
    found: dict[str, None] = {}
    for name in names:
        numbered = (name if number == 1 else f"{name} #{number}" for number in count(1))
        found[next(own for own in numbered if own not in found)] = None
    return list(found)

"""Config values, ClassAd expressions and submit text with the site's names replaced, and all else as it was typed."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial

from slotwise.classad.patterns import search
from slotwise.errors import InputError
from slotwise.policy.macro_functions import FUNCTION_NAME
from slotwise.views.privacy.names import COMMENT, HOST, PATTERN, TEXT, Names
from slotwise.views.privacy.vocabulary import PLAN_FILE, family_parts, is_htcondor_value, is_htcondor_word, is_number

WORD = r"(?:\w|[^\x00-\x7f±×−→…])+"
COMPOUND = rf"{WORD}(?:[-.]{WORD})*"
ADDRESS = r"(?<![\w.])(?:\d+(?:\.\d+){3}|\d+\.\d+(?:\.\d+)?\.\*|[\da-fA-F]{4}:(?:[\da-fA-F]{0,4}:)+[\da-fA-F]*)"
_TOKEN = re.compile(
    r"(?P<comment>(?m:^[ \t]*#.*))"
    r'|(?P<string>"(?:[^"\\\n]|\\.)*")'
    rf"|(?P<fixed>\$(?:{FUNCTION_NAME})\(|%[\d.]*[dfgs]\b)"
    r"|(?P<path>(?:^|(?<=[=,:(])|(?<=[=,:(] ))(?:~?/|[A-Z]:\\)\w[^\s,;\"'()$|]*)"
    rf"|(?P<address>{ADDRESS})"
    rf"|(?P<compound>{COMPOUND})"
)
_AFTER_FIXED_ATTRIBUTE = re.compile(r"(?i)\b(state|activity|arch|opsys\w*|slottype|mytype)\s*(==|!=|=\?=|=!=|is)\s*$")
_AFTER_REGEXP_CALL = re.compile(r"(?i)\b(regexp\w*|replace(all)?|stringlist_?regexpmember)\s*\(\s*$")
_OPTIONS_OF_REGEXP = re.compile(r'\s*,[^,()]*,\s*"([imsx]+)"', re.IGNORECASE)
MACRO = re.compile(r"(\$+\w*\([^()]*\))")
_OPTIONS = re.compile(r"[imsxfg]{1,2}")
_HOLDS_A_NAME = re.compile(
    r"\w*(owner|user|group|project|submitter|domain|host|schedd|limits|(?<!opsys)(?<!opsysshort)name)\w*|\w*machine",
    re.IGNORECASE,
)
_MOST_ALTERNATIVES = 50
_LOOK_BACK = 40


class Code:
    def __init__(self, names: Names, values: Iterable[str]) -> None:
        """`values` are the strings of the tables, which a regular expression may be tried on."""
        self._names, self._values = names, list(values)
        self._patterns: dict[tuple[str, str], str] = {}
        self._texts: dict[str, str] = {}

    def of(self, text: str) -> str:
        """Any word that is not HTCondor's is taken for a name."""
        if text not in self._texts:
            self._texts[text] = self.with_words(text, self._names.identifier, self._comment)
        return self._texts[text]

    def with_words(self, text: str, word: Callable[[str], str], comment: Callable[[str], str]) -> str:
        """Like `of`, with other rules for bare words and for comments."""

        def replaced(token: re.Match[str]) -> str:
            match token.lastgroup:
                case "comment":
                    return comment(token[0])
                case "string":
                    return f'"{self._string_in_place(token)}"'
                case "path":
                    return self._names.path(token[0])
                case "address":
                    return self._names.of(token[0], HOST)
                case "compound":
                    return self.compound(token[0], self._names.chosen if self._is_in_list_of_names(token) else word)
            return token[0]

        return _TOKEN.sub(replaced, text)

    def _is_in_list_of_names(self, token: re.Match[str]) -> bool:
        """As in `GROUP_NAMES = physics, gpu`, or in the value of that line alone."""
        if not self._names.listed.issuperset(re.findall(WORD, token[0])):
            return False
        start = token.string.rfind("\n", 0, token.start()) + 1
        line = re.sub(r"(?i)^\s*[\w.]+_NAMES\s*=", "", token.string[start:].partition("\n")[0])
        return self._names.listed.issuperset(re.findall(r"[^\s,.]+", MACRO.sub("", line)))

    def compound(self, text: str, word: Callable[[str], str]) -> str:
        """Words with dots or hyphens between them: one name such as a host's, or several such as TARGET.Rack."""
        if is_number(text):
            return text
        if plan := re.fullmatch(rf"(.*?)([-_]{PLAN_FILE})", text):
            return (self.compound(plan[1], word) if plan[1].strip("z") else plan[1]) + plan[2]
        if (parts := family_parts(text)) and parts[0].upper().startswith("GROUP_") and re.search(r"[-.]", text):
            return parts[0] + self.account(parts[1])
        whole = self._names.known(text) if re.search(r"[-.]", text) else None
        return whole or re.sub(WORD, lambda each: word(each[0]), text)

    def account(self, name: str) -> str:
        """A group or a submitter, of which no word stays."""
        return self._names.known(name) or re.sub(
            r"[^.]+", lambda part: self.compound(part[0], self._names.chosen), name
        )

    def _comment(self, line: str) -> str:
        lead, _, words = line.partition("#")
        return f"{lead}# {self._names.of(words.strip(), COMMENT)}".rstrip()

    def _string_in_place(self, token: re.Match[str]) -> str:
        text, before = token[0][1:-1], token.string[max(token.start() - _LOOK_BACK, 0) : token.start()]
        if is_htcondor_value(text) and _AFTER_FIXED_ATTRIBUTE.search(before):
            return text
        text = re.sub(r'\\(["\\])', r"\1", text)
        if _AFTER_REGEXP_CALL.search(before) and not MACRO.search(text):
            options = _OPTIONS_OF_REGEXP.match(token.string, token.end())
            return self._pattern(text, options[1].lower() if options else "", _is_chosen(token))
        parts = MACRO.split(text)
        string = partial(self.string, is_chosen=_is_chosen(token))
        parts[::2], parts[1::2] = map(string, parts[::2]), map(self.of, parts[1::2])
        return re.sub(r'["\\]', r"\\\g<0>", "".join(parts))

    def string(self, text: str, is_chosen: bool = False) -> str:
        """The value of a string. A list stays a list, so that stringListMember finds what it found.

        One that `is_chosen` by the site is replaced even if it is a number or one of HTCondor's words.
        """
        if known := self._names.known(text):
            return known
        if re.fullmatch(r"[ -/:-@\[-`{-~]*", text):  # Delimiters.
            return text
        is_usual = is_number(text) or is_htcondor_value(text) or is_htcondor_word(text) or _OPTIONS.fullmatch(text)
        if is_usual and not is_chosen:
            return text
        parts = re.split(r"(\s*[,@:]\s*)", text)
        for separator in (r"(\s+)", r"(\.)"):
            if len(parts) == 1 and any(map(self._names.knows, re.split(separator, text)[::2])):
                parts = re.split(separator, text)
        if len(parts) == 1:
            return self._names.of(text, TEXT)
        parts[::2] = (self.string(part, is_chosen) for part in parts[::2])
        return "".join(parts)

    def _pattern(self, pattern: str, options: str, is_chosen: bool) -> str:
        """One that matches the pseudonyms of what this one matches, unless those are too many to read."""
        words = re.findall(WORD, pattern)
        if all(is_htcondor_value(word) and not (is_chosen or self._names.knows(word)) for word in words):
            return re.sub(r'["\\]', r"\\\g<0>", pattern)
        if (pattern, options) not in self._patterns:
            matched = []
            with suppress(InputError):
                matched = [value for value in self._values if search(pattern, value, options) is True]
            alternatives = sorted({self.string(value) for value in matched})
            is_listable = 0 < len(alternatives) <= _MOST_ALTERNATIVES
            if is_listable and all(re.fullmatch(r"[\w@., ]+", each) for each in alternatives):
                self._patterns[pattern, options] = f"(^|@)({'|'.join(alternatives)})($|@|-)"
            else:
                self._patterns[pattern, options] = self._names.of(pattern, PATTERN)
        return self._patterns[pattern, options]


def _is_chosen(string: re.Match[str]) -> bool:
    """A string is the site's, unless its clause reads only attributes whose values HTCondor chooses, such as Arch."""
    before = re.split(r"&&|\|\||\n", string.string[: string.start()])[-1]
    after = re.split(r"&&|\|\||\n", string.string[string.end() :])[0]
    is_last_argument = before.rstrip().endswith(",") and after.lstrip().startswith(")")
    if is_last_argument and _OPTIONS.fullmatch(string[0][1:-1]) and re.search("(?i)regexp|replace", before):
        return False
    words = re.findall(WORD, re.sub(r'"[^"]*"', "", f"{before} {after}"))
    words = [word for word in words if not is_number(word)]
    return not words or any(_HOLDS_A_NAME.fullmatch(word) or not is_htcondor_word(word) for word in words)

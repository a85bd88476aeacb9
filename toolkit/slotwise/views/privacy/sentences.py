"""The sentences of a result, without names.

A sentence is taken from the study of the renamed inputs wherever that says the same. One that it lacks, and a note that
a reader made, keeps only what is on the allow-list.
"""

import re
from collections import defaultdict
from collections.abc import Iterable

from slotwise.views.privacy.code import ADDRESS, COMPOUND, Code
from slotwise.views.privacy.names import HOST, Names
from slotwise.views.privacy.vocabulary import is_number, is_own_quotation, is_own_word

_FIGURE = r"(?<![\w.])\d+(?:[,.]\d+)?(?:,\d{3})*(?![\w]|\.\d)"
_BEFORE_A_HOST = re.compile(r"(?:(?<=such as )|(?<=of class )|(?<=-name )|(?<=\d on )|(?<=execute:))")
_AFTER_A_HOST = re.compile(r" has \d|(?: [^-\s]\S*)* -constraint")
"""Where our sentences name a host or class, which may be called `large` or `idle`."""
_MOST_TRIED = 20


class AllowList:
    def __init__(self, names: Names, code: Code) -> None:
        self._names, self._code = names, code

    def sentence(self, text: str) -> str:
        """A part in backquotes is code."""
        parts = re.split(r"(`[^`]*`)", text)
        parts[::2], parts[1::2] = map(self._prose, parts[::2]), map(self._quotation, parts[1::2])
        return "".join(parts)

    def code(self, text: str) -> str:
        """Code that Slotwise may have written a part of."""
        globs = "|".join(map(re.escape, self._names.globs())) or "(?!)"
        # A value that differs between classes reads [512 on gpu; 0 elsewhere].
        parts = re.split(rf"((?<= )(?:{globs})(?![^\s;\]])|(?<= on )[^;\]\n]+(?=[;\]]))", text)
        parts[::2] = map(self._words_of_code, parts[::2])
        parts[1::2] = (self._names.known(part) or self._words_of_code(part) for part in parts[1::2])
        return "".join(parts)

    def _words_of_code(self, text: str) -> str:
        return self._code.with_words(text, self._word_in_code, self._prose)

    def _quotation(self, text: str) -> str:
        if is_own_quotation(text):
            return text
        if (role := re.fullmatch(r"`(# execute:)(.+)`", text)) and (machine_class := self._names.known(role[2])):
            return f"`{role[1]}{machine_class}`"
        if self._names.is_spelt_as_host(text[1:-1]):
            return f"`{self._names.machine_class(text[1:-1])}`"
        if self._names.is_account(text[1:-1]) and not re.search(r"[\s\"(]", text):
            return f"`{self._code.account(text[1:-1])}`"
        if re.search(r"[/\\*]", text) and (path_or_class := self._names.known(text[1:-1])):
            return f"`{path_or_class}`"
        if not text.endswith("...`"):
            return f"`{self.code(text[1:-1])}`"
        if text.startswith("`/"):
            return "`/...`"
        whole_words = re.sub(r"[\w.-]*$", "", text[1:-4])
        if whole_words.count('"') % 2:
            whole_words = whole_words[: whole_words.rindex('"')]
        return f"`{self.code(whole_words)}...`"

    def _prose(self, text: str) -> str:
        # A path, or a name with blanks or signs in it, is more than one token.
        odd = [name for name in self._names.spelt() if name in text and not re.fullmatch(COMPOUND, name)]
        whole = "|".join(map(self._pattern_of, sorted(odd, key=len, reverse=True))) or "(?!)"
        token = rf'(?P<odd>(?<!\w)(?:{whole})(?!\w))|(?P<string>"[^"\n]*")|(?P<address>{ADDRESS})|{COMPOUND}'
        return re.sub(token, self._token, text)

    def _pattern_of(self, name: str) -> str:
        """A name that is made of our own words, such as `large memory`, is one only in the place of a host."""
        is_ours = all(map(self._is_ours, re.findall(r"\w+", name))) and "/" not in name
        text = re.escape(name)
        return rf"{_BEFORE_A_HOST.pattern}{text}|(?<='){text}(?=')|{text}(?=-\d)" if is_ours else text

    def _token(self, token: re.Match[str]) -> str:
        text, (start, end) = token[0], token.span()
        if token.lastgroup == "string":
            return self.code(text)
        is_place_of_host = _BEFORE_A_HOST.match(token.string, start) or _AFTER_A_HOST.match(token.string, end)
        if token.lastgroup or (is_place_of_host and any(map(self._names.is_host, (text, text.partition("-")[0])))):
            return self._names.known(text) or self._names.of(text, HOST)
        if is_own_word(text):
            return text
        if self._names.is_spelt_as_host(text) and not is_number(text):  # Even if it is a word of HTCondor's.
            return self._names.machine_class(text)
        if text.isidentifier() and self._names.is_file(text):
            return self._names.path(text)
        return self._code.compound(text, self._word_in_prose)

    def _is_ours(self, word: str) -> bool:
        return is_number(word) or is_own_word(word)

    def _word_in_prose(self, word: str) -> str:
        return word if self._is_ours(word) else self._names.identifier(word)

    def _word_in_code(self, word: str) -> str:
        return self._names.identifier(word) if self._names.knows(word) or not is_own_word(word) else word


class Restated:
    """What studies of the renamed inputs say."""

    def __init__(self, names: Names) -> None:
        self._names = names
        self._texts: set[str] = set()
        self._by_real_text: dict[str, str] = {}
        self._by_outline: dict[str, list[str]] = defaultdict(list)

    def add(self, texts: Iterable[str]) -> None:
        for text in texts:
            if text not in self._texts and not self._names.is_pseudonym(text):
                self._texts.add(text)
                real = self._names.pseudonym.sub(lambda found: self._real(found[0]), text)
                self._by_real_text[real.lower()] = text
                self._by_outline[_outline(real)].append(text)

    def of(self, real: str) -> str | None:
        """The text that differs from this one only in its names, or in its figures too, with this one's figures."""
        if real in self._texts:
            return real
        if (same := self._by_real_text.get(real.lower())) and self._names.are_in(same):
            return same
        candidates = self._by_outline.get(_outline(real), [])[:_MOST_TRIED]
        return next(filter(None, (self._with_figures_of(real, text) for text in candidates)), None)

    def _real(self, pseudonym: str) -> str:
        return self._names.real.get(pseudonym.lower(), pseudonym)

    def _with_figures_of(self, real: str, text: str) -> str | None:
        parts = re.split(rf"((?i:{self._names.pseudonym.pattern})|{_FIGURE})", text)
        figures = [place for place in range(1, len(parts), 2) if parts[place][0].isdigit()]
        pattern = [re.escape(part) for part in parts]
        pattern[1::2] = (f"(?i:{re.escape(self._real(part))})" for part in parts[1::2])
        for place in figures:
            pattern[place] = f"({_FIGURE})"
        found = re.fullmatch("".join(pattern), real)
        if not found:
            return None
        for place, figure in zip(figures, found.groups(), strict=True):
            parts[place] = figure
        return "".join(parts)


def _outline(text: str) -> str:
    return re.sub(r"[\d,.]+", "", text.lower())

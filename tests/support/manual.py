"""The manual's own lines, for tests that do as it says."""

import re

from tests.support.commands import ROOT


def block(containing):
    """The manual's one block of code that has this text. A console's prompts are taken off."""
    pages = (page.read_text() for page in ROOT.glob("docs/**/*.md"))
    blocks = (each for page in pages for each in re.findall(r"(?ms)^```(\w*)\n(.*?)^```", page))
    ((language, text),) = {each for each in blocks if containing in each[1]}
    return re.sub(r"(?m)^[#$] ", "", text) if language == "console" else text

"""The examples in the manual."""

import re

from tests.support.commands import ROOT


def examples_in(page, language):
    found = re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)
    assert found, f"{page} has no {language} example"
    return found

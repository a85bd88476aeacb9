"""Advice as files to hand on: a web page for each user, and the job transform."""

import hashlib
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from slotwise.progress import working
from slotwise.saving import AnyPath, as_path, refuse_a_used_folder, write_whole
from slotwise.studies.advise.advise import Advice
from slotwise.views.drawing import within_address_space
from slotwise.views.html import chart_images
from slotwise.views.pages.advise import user_page

TRANSFORM_FILE = "memory-advice.conf"
_LONGEST_NAME = 64


@working("Writing the users' pages")
def export(advice: Advice, folder: AnyPath) -> list[Path]:
    refuse_a_used_folder(root := as_path(folder))
    users = dict(iter(advice.outcomes.groupby("user")))
    pages = [user_page(advice, user, own) for user, own in users.items()]
    with within_address_space():
        from slotwise.views.report_formats import as_web_page

        charts = chart_images([block for page in pages for block in page.blocks])  # Vega is slow to load.
        texts = {
            root / "users" / f"{stem}.html": as_web_page(page, charts)
            for page, stem in zip(pages, _file_stems(list(users)), strict=True)
        }
    if advice.transform:
        texts[root / TRANSFORM_FILE] = advice.transform
    input_files = advice.inputs.files
    for path, text in texts.items():
        write_whole(path, text.encode(), input_files, makes_folders=True)
    return list(texts)


def _file_stems(users: Sequence[str]) -> list[str]:
    """A plain name stays. Any other gets a digest after a `+`, so that no two meet, even where case is ignored."""
    spellings, stems = Counter(user.lower() for user in users), []
    for user in users:
        plain = re.sub(r"^[.-]|[^\w.@-]", "_", user[:_LONGEST_NAME], flags=re.ASCII)
        digest = hashlib.sha256(user.encode(errors="backslashreplace")).hexdigest()[:12]
        stems.append(plain if plain == user and spellings[user.lower()] == 1 else f"{plain}+{digest}")
    return stems

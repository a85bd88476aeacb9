import pandas as pd
import pytest

import generate
import slotwise as sw


@pytest.mark.parametrize("name", sw.samples.names())
def test_the_files_are_what_the_seeded_script_makes(name):
    site = generate.SITES[name]
    for made, stored in [
        (generate.inventory(site), sw.samples.machines(name)),
        (generate.history(site), sw.samples.jobs(name)),
    ]:
        pd.testing.assert_frame_equal(made, stored[made.columns], check_dtype=False)


@pytest.mark.parametrize("name", sw.samples.names())
def test_the_jobs_suit_the_machines(name):
    run = sw.replay(sw.samples.policy(name), sw.samples.machines(name), sw.samples.jobs(name))
    assert run.summary["jobs_started"] == run.summary["jobs"]


def test_an_unknown_name_lists_the_choices():
    with pytest.raises(sw.InputError, match="campus, library"):
        sw.samples.jobs("../machines/campus")

from gpusampler.core.settings import Settings
from gpusampler.data.simulate import simulate_results
from gpusampler.families.finish.inputs import prepare


def test_only_a_champion_with_no_rival_is_set_apart():
    field = simulate_results(600, races=2).query("finish_s > 12_000").reset_index(drop=True)
    last = len(field) - 1  # is in the second race
    field.loc[[0, last - 1, last], ["sex", "age", "finish_s"]] = [["M", 70, 10_500], *[["M", 30, 7800]] * 2]
    assert prepare(field, Settings(), None).inputs["apart"].nonzero()[0].tolist() == [0]

import numpy as np
import pytest

import mmrbench
from tests.support.frames import WEIGHT_FREE, control


class ByFirstWord(mmrbench.Router):
    def learn(self, inputs, outcomes, groups):
        hard = self.kinds(inputs)
        return {"means": np.array([outcomes.stacked()[hard == kind].mean(0) for kind in (0, 1)])}

    def estimate(self, inputs):
        return mmrbench.Outcomes.from_stacked(self.state["means"][self.kinds(inputs)])

    def kinds(self, inputs):
        return np.array([text.startswith("prove") for text in inputs.text], dtype=int)


@pytest.fixture(scope="module")
def result():
    return mmrbench.evaluate(control(300), "knn", options={"k": 10}, embed=WEIGHT_FREE)


def test_a_frame_gets_the_defaults_of_a_table_of_ones_own(result):
    heldout = result.scores["heldout"]
    assert (result.scores["data"]["split"], len(result.predictions())) == ("cross", 600)
    assert heldout["budget"]["share"] == heldout["recommendation"]["budget"]
    assert result.options().loc["router_safe", "saving"] == heldout["recommendation"]["saving"]


def test_a_result_shows_itself_briefly(result, tmp_path):
    assert len(repr(result)) < 200 and "Route every query, and save" in repr(result)
    assert "What might we lose?" in result._repr_html_() and "<html" not in result._repr_html_()
    assert result.plot()._repr_png_().startswith(b"\x89PNG")
    result.report(tmp_path / "report.html")
    assert "Encoders: text, hash; image, pixels" in (tmp_path / "report.html").read_text()


def test_the_bundle_follows_the_recommendation(result, tmp_path):
    result.save(tmp_path / "router")
    models = [
        each.model
        for each in mmrbench.load_bundle(tmp_path / "router").route_table(
            control(300)[["question"]]
        )
    ]
    shares = result.scores["heldout"]["recommendation"]["shares"]
    assert models.count("small") / 300 == pytest.approx(shares["small"], abs=0.03)


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    (home := tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.chdir(tmp_path)
    control(60).to_csv("~/shop.csv")
    result = mmrbench.evaluate("~/shop.csv", "knn", embed=WEIGHT_FREE)
    result.report("~/report.html")
    result.save("~/router")
    # matplotlib makes hidden folders there, if this is its first import.
    assert {path.name for path in home.glob("[!.]*")} == {"report.html", "router", "shop.csv"}
    mmrbench.load_bundle("~/router").recalibrated("~/shop.csv").save("~/again")
    assert mmrbench.load_bundle(home / "again").manifest.recalibrated_on == 60


@pytest.mark.parametrize("method", ["report", "save"])
def test_a_result_is_written_only_to_a_path(method, result):
    with pytest.raises(mmrbench.MmrbenchError, match="must be a path, and is of type NoneType"):
        getattr(result, method)(None)


def test_a_seed_from_a_column_of_floats_is_that_whole_number():
    floating, whole = (
        mmrbench.evaluate(control(60), "knn", seed=seed, embed=WEIGHT_FREE) for seed in (3.0, 3)
    )
    assert floating.predictions().equals(whole.predictions())


def test_a_router_object_is_evaluated_but_left_unfitted_and_cannot_be_saved(tmp_path):
    router = ByFirstWord()
    result = mmrbench.evaluate(control(300), router, embed=WEIGHT_FREE)
    assert (result.scores["router"], result.scores["heldout"]["verdict"]) == ("ByFirstWord", "pays")
    assert router.state == {}
    with pytest.raises(mmrbench.MmrbenchError, match="routers/NAME"):
        result.save(tmp_path)


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        ([1, 2], {}, "a DataFrame or a path"),
        ("nowhere.csv", {}, "does not exist"),
        (control(20)[["question"]], {}, "has no models"),
        (control(20).assign(small_correct="maybe"), {}, "small_correct"),
        (control(3), {}, "at least"),
        (control(20), {"router": ByFirstWord}, "an instance"),
        (control(20), {"router": ByFirstWord(), "mode": 11}, "when you make it"),
        (control(20), {"split": "random"}, "kind"),
        (control(20), {"missing": "guess"}, "missing"),
        (control(20), {"features": 3}, "features must be a path"),
        (control(20), {"prices": "nowhere.yaml"}, "does not exist"),
    ],
)
def test_bad_input_is_one_kind_of_error(table, options, message):
    with pytest.raises(mmrbench.MmrbenchError, match=message):
        mmrbench.evaluate(table, embed=WEIGHT_FREE, **options)


def test_a_data_set_must_be_named(tmp_path):
    with pytest.raises(mmrbench.MmrbenchError, match="dataset must be a name"):
        mmrbench.run_benchmark(tmp_path, None)


def test_a_table_with_no_complete_row_gives_a_bundle_that_stays(tmp_path):
    frame = control(60)
    frame.loc[::2, "small_cost"] = frame.loc[1::2, "large_cost"] = np.nan
    result = mmrbench.evaluate(
        frame, "knn", embed=WEIGHT_FREE, missing="learn", baseline_model="large"
    )
    assert "Stay with large until more rows are complete" in repr(result)
    assert result.options().empty
    result.save(tmp_path)
    bundle = mmrbench.load_bundle(tmp_path)
    assert (bundle.route("what colour is it").model, bundle.reference_model) == ("large", "large")

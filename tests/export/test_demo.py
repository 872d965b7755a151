from support.workspace import TRACK_CONFIG


def test_the_demo_shows_every_prediction_and_its_models_never_meet_real_rail(work):
    shown = work.run("demo", "--out", "demo").stdout
    status, rows = work.status("demo/railedge.db"), work.results("demo/railedge.db")
    assert "SIMULATED" in shown
    assert status["source"].startswith("/dev/pts/")
    assert status["samples_lost"] == 0 < status["passes"]
    for row in rows[-status["passes"] :]:
        assert all(row[name] for name in ("chi", "life_left", "chi_forecast", "latency_ms"))
        assert f"{float(row['life_left']):.2f}" in shown
    work.write("railedge.toml", TRACK_CONFIG)
    assert "simulated track" in work.refusal("run", "--port", "x", "--models", "demo/bundle")


def test_the_demo_leaves_a_users_folder_alone(work):
    assert "holds other files" in work.refusal("demo", "--out", ".")
    assert (work / "railedge.toml").read_text() == TRACK_CONFIG

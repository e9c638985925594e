import json
from dataclasses import replace

import gymnasium
import numpy as np
import pytest
from PIL import Image

import ranvier as rv
from ranvier.cli import main
from ranvier.vision.recordings import as_frames
from ranvier.zoo import alvinn, racing
from ranvier.zoo.alvinn import ALVINN, DIRECTIONS, Settings
from ranvier.zoo.racing import Pose, Track


def road(columns):
    """Frames with a bright stripe at each of those columns."""
    stripes = 50 + 150 * np.exp(-(((np.arange(32) - np.asarray(columns)[:, None]) / 3) ** 2))
    return stripes[:, None].repeat(30, 1).astype(np.uint8)


def test_the_network_has_3960_weights_and_34_biases():
    sizes = [parameter.numel() for parameter in ALVINN().parameters()]
    assert (sum(sizes[::2]), sum(sizes[1::2])) == (3960, 34)


def test_a_target_is_a_bump_whose_centre_of_mass_is_the_steering():
    bumps = ALVINN(locks=(1000, 2000)).bumps(np.array([1000, 1400, 1750, 2000]))
    np.testing.assert_allclose(bumps @ DIRECTIONS, [-1, -0.2, 0.5, 1], atol=0.025)
    assert ((bumps > 0.5 * bumps.max()).sum(1) >= 4).all()


def test_a_shifted_frame_steers_the_way_that_its_road_moved():
    frames, steering = alvinn.shifted(road([10, 20]), np.array([-1.0, 1]), 20, np.random.default_rng(0))
    moves = frames[:, 0].argmax(1) - np.tile([10, 20], 21)
    assert moves[:2].tolist() == [0, 0] and set(moves) == set(range(-3, 4))
    np.testing.assert_allclose(steering, np.tile([-1, 1], 21) + 0.03 * moves)


def test_the_physics_and_the_camera_are_those_of_gymnasiums_own_car_racing():
    track = Track(3)
    lap, world = track.drive(track.teacher, 35), gymnasium.make("CarRacing-v3")
    picture, _ = world.reset(seed=3)
    hull = world.unwrapped.car.hull
    for steering in lap.steering[:12]:  # Gymnasium spends the first second zooming in.
        for _ in range(5):
            picture, *_ = world.step(racing.controls(steering, hull.linearVelocity.length, 35))
    assert lap.is_complete and Pose(*hull.position, hull.angle) == pytest.approx(lap.poses[12])
    theirs = as_frames([picture], racing.CAMERA)[0].astype(int)
    assert np.abs(track.camera(lap.poses[12]) - theirs).mean() < 3
    assert np.abs(track.camera(lap.poses[12].moved(right=2)) - theirs).mean() > 3


def test_a_lap_ends_as_soon_as_a_wheel_is_on_the_grass():
    track = Track(0)
    lap = track.drive(lambda pose: 0.0, 35)
    assert not lap.is_complete and lap.share < 0.3
    assert np.hypot(*(track.centre - lap.poses[-1][:2]).T).min() < racing.ROAD_WIDTH / 2 + 1


def test_a_short_run_learns_to_drive_an_unseen_track(tmp_path, monkeypatch):
    film = racing.film
    monkeypatch.setattr(racing, "film", lambda lap, outputs: film(replace(lap, poses=lap.poses[::30]), outputs))
    metrics = alvinn.run(Settings(out=tmp_path, tracks=1, test_tracks=1))
    assert metrics == {"laps_completed": 1, "laps_tried": 1, "share_driven": 1}
    with Image.open(tmp_path / "drive.webp") as animation:
        assert animation.n_frames > 5
    report = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "data:image/webp" in report and "1 of 1" in report
    assert rv.load(tmp_path / "model.safetensors").window == racing.CAMERA


def test_a_recording_is_learnt_in_its_own_units_and_the_model_steers_by_image_files(tmp_path, capsys):
    columns, out = np.random.default_rng(0).uniform(6, 26, 400), tmp_path / "run"
    np.savez(tmp_path / "drive.npz", images=road(columns), steering=1500 + 50 * (columns - 16))
    assert main(["run", "alvinn", "--recording", str(tmp_path / "drive.npz"), "--out", str(out)]) == 0
    assert json.loads((out / "result.json").read_text())["metrics"]["test_r2"] > 0.9

    (tmp_path / "frames").mkdir()
    for name, frame in zip("ab", road([10, 22])):
        Image.fromarray(frame).resize((160, 120)).convert("RGB").save(tmp_path / "frames" / f"{name}.jpg")
    (tmp_path / "frames" / "c.jpg").write_text("not a picture")
    capsys.readouterr()
    assert main(["predict", str(out), str(tmp_path / "frames")]) == 0
    printed = capsys.readouterr()
    steering = [float(line.split(",")[-1]) for line in printed.out.splitlines()[1:]]
    assert steering == pytest.approx([1200, 1800], abs=100) and "c.jpg" in printed.err


def test_the_last_fifth_of_a_recording_is_never_trained_on(tmp_path, monkeypatch):
    monkeypatch.setattr(alvinn.Run, "report", lambda *_: None)
    columns = np.random.default_rng(0).uniform(6, 26, 400)
    steering = (columns - 16) * np.repeat([1, -1], [320, 80])
    np.savez(tmp_path / "drive.npz", images=road(columns), steering=steering)
    metrics = alvinn.run(Settings(recording=tmp_path / "drive.npz", out=tmp_path / "run"))
    assert metrics["training_r2"] > 0.9 and metrics["test_r2"] < -2


@pytest.mark.parametrize(("count", "cause"), [(10, "10 frames"), (100, "must vary")])
def test_a_recording_with_nothing_to_learn_is_refused(count, cause, tmp_path):
    np.savez(tmp_path / "drive.npz", images=road([16] * count), steering=np.zeros(count))
    with pytest.raises(ValueError, match=cause):
        alvinn.run(Settings(recording=tmp_path / "drive.npz", out=tmp_path / "run"))

import json

import ranvier as rv
from ranvier.cli import main
from ranvier.zoo import dqn


def test_it_learns_to_balance_a_pole_across_a_break(tmp_path, capsys):
    command = ["run", "dqn", "--env", "CartPole-v1", "--steps", "16000", "--update-every", "4", "--out", str(tmp_path)]
    command += ["--target-every", "50", "--test-games", "10"]

    def result():
        return json.loads((tmp_path / "result.json").read_text())

    assert main([*command, "--time-limit", "0.01"]) == 0
    before = result()
    assert before["status"] == "time limit" and before["metrics"]["mean_score"] < 100
    assert main([*command, "--resume"]) == 0
    assert result()["metrics"]["mean_score"] > 150 and result()["history"]["epoch"] == list(range(1, 51))
    assert (
        "replay buffer will take" in capsys.readouterr().out and "image/webp" in (tmp_path / "report.html").read_text()
    )
    assert main(["predict", str(tmp_path), "--games", "2"]) == 0


def test_it_updates_the_network_from_breakouts_frames():
    agent = dqn.Agent(dqn.Settings(steps=2000, environments=4, buffer=400, batch_size=8))
    before = agent.online.layers[0].weight.detach().clone()
    while agent.updates < 5:
        agent.advance(lambda: None)
    assert not rv.equal(agent.online.layers[0].weight, before) and rv.equal(agent.target.layers[0].weight, before)


def test_the_networks_have_the_papers_sizes():
    networks = [dqn.QNetwork("Breakout", 18, network=year, duelling=False) for year in ("2013", "2015")]
    assert [rv.summary(network, (4, 84, 84)).parameters for network in networks] == [680_770, 1_693_362]

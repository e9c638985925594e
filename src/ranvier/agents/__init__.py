"""What agents are made of: environments and a replay buffer for DQN; games, search and self-play for AlphaGo Zero."""

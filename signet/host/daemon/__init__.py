"""What runs on a host: waiting for a claim, then the agent and what a kubelet would supply."""

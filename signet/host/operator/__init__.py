"""What runs on the operator's machine, with a kubeconfig."""

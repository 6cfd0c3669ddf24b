"""HTTP and TLS, as a client and as a server. It knows nothing of Kubernetes."""

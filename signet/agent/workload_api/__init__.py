"""The SPIFFE Workload API's X.509 profile, on a Unix socket. Loaded only when it is asked for.

service      Follows the agent's SVID and bundle, and keeps the socket in place.
socket_file  Creates, replaces and removes the socket's file.
server       Reads and writes each client's socket, with deadlines.
connection   One client's HTTP/2 connection and its calls. No I/O.
grpc         gRPC's framing, statuses and rules for a request.
messages     The responses, as protocol buffers.
"""

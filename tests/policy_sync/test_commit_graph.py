from hypothesis import given
from hypothesis import strategies as st

from signet.policy_sync.commit_graph import CommitGraph

# Commit n may have any earlier commits as its parents.
GRAPHS = st.integers(1, 8).flatmap(
    lambda size: st.tuples(*(st.sets(st.integers(0, n), max_size=3) for n in range(size)))
)


@given(GRAPHS)
def test_descent_agrees_with_a_plain_search(graph):
    parents = {str(n): [str(p) for p in each if p < n] for n, each in enumerate(graph)}
    listing = "".join(f"{' '.join([commit, *parents[commit]])}\n" for commit in reversed(parents))

    def descends(commit, ancestor):
        return commit == ancestor or any(descends(p, ancestor) for p in parents[commit])

    history = CommitGraph.parse(listing)

    assert history.tip == str(len(graph) - 1)
    for commit in parents:
        assert history.up_to(commit) == {c for c in parents if descends(commit, c)}
        assert history.onward_from(commit) == {c for c in parents if descends(c, commit)}

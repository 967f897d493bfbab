# %% [markdown]
# # Eigenvectors and subspaces
#
# An eigenvector is only a direction, and a subspace has many bases. Every right choice earns full
# marks here. Answers are found by their names, so keep those. Work in float64: directions are
# checked to nine digits.

# %%
import networkx as nx
import numpy as np

# %% [markdown]
# ## V1. Directions that matter most (10 points)
#
# Multiplying by a symmetric matrix $S$ again and again turns almost any vector towards the
# eigenvector whose eigenvalue is largest *in size*. Return that eigenvector, with length 1. Its
# eigenvalue may be negative, and is at least twice as large in size as any other.


# %%
def dominant_eigenvector(S):
    """A unit eigenvector for the eigenvalue of the largest absolute value."""
    # BEGIN SOLUTION
    v = np.random.default_rng(0).normal(size=len(S))
    for _ in range(100):
        v = S @ v
        v /= np.linalg.norm(v)
    return v
    # END SOLUTION


# %% [markdown]
# The rows of $X$ are points. Of all $k$-dimensional planes, the one closest to them in the sense
# of least squares passes through their mean. Return a matrix whose $k$ columns span the directions
# of that plane.


# %%
def principal_subspace(X, k):
    """A basis, as columns, of the k directions in which the points vary most."""
    # BEGIN SOLUTION
    directions = np.linalg.svd(X - X.mean(axis=0)).Vh
    return directions[:k].T
    # END SOLUTION


# %% [markdown]
# ## V2. What a Laplacian knows about its graph (5 points)
#
# The Laplacian of a graph has each node's number of neighbours on its diagonal, and $-1$ for each
# edge. Here are two: of a graph in three pieces, and of a path.
#
# | name | what |
# |---|---|
# | `pieces_basis` | any basis of the null space of `pieces`: columns, or a list of vectors |
# | `fiedler` | any eigenvector of `path` for its smallest nonzero eigenvalue |

# %%
islands = nx.disjoint_union_all([nx.path_graph(2), nx.cycle_graph(3), nx.star_graph(3)])
adjacencies = nx.to_numpy_array(islands), nx.to_numpy_array(nx.path_graph(6))
pieces, path = (np.diag(edges.sum(axis=1)) - edges for edges in adjacencies)

# BEGIN SOLUTION
pieces_basis = [np.isin(islands, list(part)) for part in nx.connected_components(islands)]
fiedler = np.linalg.eigh(path).eigenvectors[:, 1]
# END SOLUTION

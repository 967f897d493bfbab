# %% [markdown]
# # Fitting by least squares
#
# A system $Aw = b$ with more equations than unknowns seldom has a solution. The next best thing
# is the $w$ that makes the residual $b - Aw$ shortest, and that is the one whose residual is
# orthogonal to every column of $A$.
#
# Answers are found by their names, so keep those. Work in float64. Matrices and vectors arrive as
# NumPy arrays, except in the last task, and results are checked to ten digits.

# %%
import numpy as np
import torch

# %% [markdown]
# ## S1. A line through measurements (10 points)
#
# Write `least_squares(A, b)` for an $m \times n$ matrix with independent columns. Use a
# factorisation or the normal equations: `np.linalg.lstsq` and `np.linalg.pinv` earn nothing.


# %%
def least_squares(A, b):
    """The w that minimises |Aw - b|."""
    # BEGIN SOLUTION
    Q, R = np.linalg.qr(A)
    return np.linalg.solve(R, Q.T @ b)
    # END SOLUTION


# %% [markdown]
# `spring.csv` has a spring's length (cm) under twelve loads (N). Set `spring_fit` to the pair
# (length at rest, extension per newton) of the least-squares line. Then say in words why the
# residuals of this line add up to zero.

# %%
load, length = np.loadtxt("spring.csv", delimiter=",", skiprows=1, unpack=True)

# BEGIN SOLUTION
spring_fit = least_squares(np.column_stack([np.ones_like(load), load]), length)
# END SOLUTION

# %% [markdown]
# ### s1_text
# <!-- BEGIN SOLUTION -->
# The residual is orthogonal to every column of the matrix. The length at rest has a column of
# ones, and the dot product with that column is the sum of the residuals.
# <!-- END SOLUTION -->

# %% [markdown]
# ## S2. A loss and its gradient (5 points)
#
# Ridge regression adds a penalty $\lambda \ge 0$ on large weights:
#
# $$L(w) = \|Aw - b\|^2 + \lambda \|w\|^2.$$
#
# Write this loss, and its gradient with respect to $w$.


# %%
def loss(w, A, b, penalty):
    """The number L(w)."""
    # BEGIN SOLUTION
    return np.sum((A @ w - b) ** 2) + penalty * (w @ w)
    # END SOLUTION


def gradient(w, A, b, penalty):
    """The vector of the partial derivatives of L at w."""
    # BEGIN SOLUTION
    return 2 * (A.T @ (A @ w - b) + penalty * w)
    # END SOLUTION


# %% [markdown]
# ## S3. Models as objects (5 points)
#
# Complete `Ridge`. `fit` finds the $w$ at which the gradient above is zero, and forgets any
# earlier fit; `predict` multiplies new rows by that $w$.


# %%
class Ridge:
    def __init__(self, penalty):
        self.penalty = penalty

    def fit(self, A, b):
        # BEGIN SOLUTION
        self.w = np.linalg.solve(A.T @ A + self.penalty * np.eye(A.shape[1]), A.T @ b)
        # END SOLUTION

    def predict(self, A):
        # BEGIN SOLUTION
        return A @ self.w
        # END SOLUTION


# %% [markdown]
# Complete `Affine`, the same kind of model with an offset, for torch to train. It has two float64
# parameters with any first values: `weight`, of shape `(n_features,)`, and `bias`, of shape `()`.
# For a tensor of shape `(m, n_features)` it returns the $m$ predictions.


# %%
class Affine(torch.nn.Module):
    def __init__(self, n_features):
        super().__init__()
        # BEGIN SOLUTION
        self.weight = torch.nn.Parameter(torch.zeros(n_features, dtype=torch.float64))
        self.bias = torch.nn.Parameter(torch.zeros((), dtype=torch.float64))
        # END SOLUTION

    def forward(self, rows):
        # BEGIN SOLUTION
        return rows @ self.weight + self.bias
        # END SOLUTION

# %% [markdown]
# # Homework: transpose, adjoint and inverse
#
# A convolution layer without bias is a linear map, so it has a matrix $C$. Its *adjoint* is the
# one map that can take its place on the other side of an inner product:
#
# $$\langle Cx, y\rangle = \langle x, C^\top y\rangle \quad\text{for all } x, y.$$
#
# That map is what torch calls a transposed convolution. These five exercises separate it from
# two things that it is often taken for: getting the shape back, and getting the input back.
#
# Throughout, "convolution" is what torch computes, a *valid cross-correlation*. With kernel $k$
# and stride $s$,
#
# $$y_i = \sum_j k_j\, x_{is + j},$$
#
# for every $i \ge 0$ whose window lies wholly inside $x$. The kernel is not reversed.
#
# **How to answer.** Answers are found by their names, so keep those. Lists, arrays and tensors
# are all fine. Numbers are checked to $10^{-13}$: work in float64, which torch does not use unless
# told to. Write each prose answer in the cell that has its name as a heading. Before you hand in,
# restart the kernel and run all cells. Each exercise is worth 10 points.

# %%
import numpy as np
import torch
import torch.nn.functional as F

# %% [markdown]
# ## F1. Transpose, shape and inverse
#
# Choose any nonzero matrix $C$ for which $C^\top C \ne I$, and give:
#
# | name | what |
# |---|---|
# | `f1_C` | your matrix |
# | `f1_CtC` | the product $C^\top C$ |
# | `f1_rank` | the rank of $C$ |
# | `f1_has_inverse` | `True` or `False`: has $C$ a two-sided inverse? |
#
# Then, in words (5 points): define the transpose, shape restoration and the inverse, each by
# itself, and explain how the sizes of $C$ and $C^\top C$ alone can rule an inverse out.

# %%
# BEGIN SOLUTION
f1_C = np.array([[1.0, 3.0, 0.0], [0.0, 1.0, 3.0]])
f1_CtC = f1_C.T @ f1_C
f1_rank = np.linalg.matrix_rank(f1_C)
f1_has_inverse = f1_C.shape == (f1_rank, f1_rank)
# END SOLUTION

# %% [markdown]
# ### f1_text
# <!-- BEGIN SOLUTION -->
# The **transpose** of an $m \times n$ matrix is the $n \times m$ matrix with
# $(C^\top)_{ij} = C_{ji}$. It always exists.
#
# **Shape restoration** means that a map takes the outputs of $C$ back to vectors of the input's
# length. Any $n \times m$ matrix does that; it says nothing about the values.
#
# An **inverse** is a matrix $B$ with both $BC = I_n$ and $CB = I_m$. It exists only for a square
# matrix of full rank.
#
# My $C$ is $2 \times 3$, so $C^\top C$ is $3 \times 3$, but its rank cannot exceed the 2 rows of
# $C$. The identity of that size has rank 3. So whenever $C$ has fewer rows than columns, neither
# $C^\top$ nor any other matrix undoes it, and no entry needs to be looked at.
# <!-- END SOLUTION -->

# %% [markdown]
# ## F2. The adjoint of a strided correlation
#
# Let $x \in \mathbb{R}^5$, with kernel $k = (1, 1)$, stride 2 and no padding. For the two inner
# products take $x = (1, 2, -1, 0, 3)$ and $y = (4, -2)$.
#
# | name | what |
# |---|---|
# | `f2_C`, `f2_CT` | the matrix of the correlation, and its transpose |
# | `f2_lhs`, `f2_rhs` | $\langle Cx, y\rangle$ and $\langle x, C^\top y\rangle$ |
# | `f2_CtC`, `f2_rank` | the product $C^\top C$, and its rank |
# | `f2_null_vector` | any nonzero $v$ with $C^\top C v = 0$ |
#
# Then, in words (2 points): show that the two inner products agree for *every* $x$ and $y$, and
# argue from the rank that $C^\top C$ has no inverse.

# %%
x = np.array([1.0, 2.0, -1.0, 0.0, 3.0])
y = np.array([4.0, -2.0])

# BEGIN SOLUTION
f2_C = np.array([[1.0, 1.0, 0.0, 0.0, 0.0], [0.0, 0.0, 1.0, 1.0, 0.0]])
f2_CT = f2_C.T
f2_lhs = (f2_C @ x) @ y
f2_rhs = x @ (f2_CT @ y)
f2_CtC = f2_CT @ f2_C
f2_rank = np.linalg.matrix_rank(f2_CtC)
f2_null_vector = np.array([1.0, -1.0, 2.0, -2.0, 3.0])
# END SOLUTION

# %% [markdown]
# ### f2_text
# <!-- BEGIN SOLUTION -->
# $Cx = (x_0 + x_1,\ x_2 + x_3)$ and $C^\top y = (y_0, y_0, y_1, y_1, 0)$. Both inner products
# expand to the same four terms, $x_0 y_0 + x_1 y_0 + x_2 y_1 + x_3 y_1$, whatever $x$ and $y$ are.
#
# Every column of $C^\top C$ is a combination of the two columns of $C^\top$, and those are
# independent, so the rank is 2. A $5 \times 5$ matrix of rank 2 has a null space of dimension 3,
# and so no inverse.
# <!-- END SOLUTION -->

# %% [markdown]
# ## F3. Matrix against library
#
# Write the two functions below. They are tried on many kernels, from one weight up to as many as
# the input has entries; `k` is a float64 NumPy array.
#
# `F.conv_transpose1d` takes tensors of shape (batch, channels, length); both are 1 here.


# %%
def make_valid_cc_matrix(n_in, k):
    """The (n_out, n_in) matrix of the valid cross-correlation with k, at stride 1."""
    # BEGIN SOLUTION
    n_out = n_in - len(k) + 1
    return sum(weight * np.eye(n_out, n_in, tap) for tap, weight in enumerate(k))
    # END SOLUTION


def check_adjoint(k, n_in=8):
    """Return (C, manual, library) for g = (1, 2, ..., n_out).

    C is the matrix above, manual is C^T g, and library is the same from F.conv_transpose1d.
    """
    # BEGIN SOLUTION
    C = make_valid_cc_matrix(n_in, k)
    g = np.arange(len(C)) + 1.0
    signal, weight = (torch.tensor(v, dtype=torch.float64)[None, None] for v in (g, k))
    return C, C.T @ g, F.conv_transpose1d(signal, weight).flatten().numpy()
    # END SOLUTION


# %% [markdown]
# Now call `check_adjoint` for **two different kernels**. For each, print `PASS` if `manual` and
# `library` agree to an absolute tolerance of $10^{-13}$, and `FAIL` if not.
#
# A PASS has to be earned: your code is run again with torch's result made slightly wrong, and
# the PASS must then go away. Choose kernels that could expose a fault. Would a symmetric one show
# a reversal? Would halves and quarters show float32?

# %%
# BEGIN SOLUTION
for kernel in ([0.3, -1.1], [0.7, 0.2, -0.9]):
    _, by_matrix, by_torch = check_adjoint(np.array(kernel))
    worst = np.abs(by_matrix - by_torch).max()
    print(kernel, worst, "PASS" if worst <= 1e-13 else "FAIL")
# END SOLUTION

# %% [markdown]
# ## F4. It is not an inverse
#
# Someone argues: *"The layer is called ConvTranspose2d, so it computes the inverse of the matching
# Conv2d. After downsampling with stride 2, it gives the original image back."*
#
# Refute this in one dimension, with two different inputs that have the same output.
#
# | name | what |
# |---|---|
# | `f4_kernel`, `f4_stride` | a nonzero kernel and a stride, of your choice |
# | `f4_x1`, `f4_x2` | two different inputs of one length, 10,000 at most |
# | `f4_forward` | the output that both give |
# | `f4_back` | $C^\top$ applied to that output, by hand or by torch |
#
# Then, in words (5 points): say where the argument goes wrong, state a claim that is true, and
# say how you would check that claim.

# %%
# BEGIN SOLUTION
f4_kernel = np.array([1.0, 2.0, 3.0])
f4_stride = 2
f4_x1 = np.array([2.0, 1.0, 0.0, 1.0, 1.0])
f4_x2 = f4_x1 + np.array([2.0, -1.0, 0.0, 3.0, -2.0])
strided = make_valid_cc_matrix(len(f4_x1), f4_kernel)[::f4_stride]
f4_forward = strided @ f4_x1
f4_back = strided.T @ f4_forward
# END SOLUTION

# %% [markdown]
# ### f4_text
# <!-- BEGIN SOLUTION -->
# The argument reads "transposed" as "inverse". The name refers to the transpose of the layer's
# matrix, which is the inverse only for an orthogonal matrix. With stride 2 the matrix is not even
# square: my two inputs both give $(4, 5)$, and no function can take one value back to two.
#
# What is true: the layer applies $C^\top$, the adjoint. Given the right `output_padding`, its
# result has the input's shape, but in general not the input's values.
#
# To check that, draw random $x$ and $y$ in float64 and confirm that
# $\langle Cx, y\rangle = \langle x, C^\top y\rangle$ up to rounding, while $C^\top C x$ stays far
# from $x$.
# <!-- END SOLUTION -->

# %% [markdown]
# ## F5. An experiment on shape and value
#
# A $5 \times 5$ image goes through `Conv2d` with a $3 \times 3$ kernel, stride 2 and padding 1.
# The result goes through `ConvTranspose2d` with the same weights, stride and padding, and
# `output_padding=1`. There is one channel and no bias.
#
# | name | what |
# |---|---|
# | `f5_forward_size` | the side of the forward output |
# | `f5_transposed_size` | the side of the transposed output |
# | `f5_restoring_output_padding` | the `output_padding` that would give $5 \times 5$ |
# | `f5_is_inverse` | `True` or `False`: would the second layer then invert the first? |
# | `f5_metric(x, x_back)` | an error metric of your choice |
#
# The metric gets two $5 \times 5$ arrays. `x` is not all zeros, but single pixels may be. It must
# return 0 for equal images, and a finite positive number for images that differ anywhere.
#
# Then, in words (5 points, one page at most): design an experiment that decides whether this pair
# of layers restores the values or only the shape. Give the null hypothesis, the metric, a
# baseline, the number of repeats, and the limits of the conclusion. You need not run it.

# %%
# BEGIN SOLUTION
f5_forward_size = (5 + 2 * 1 - 3) // 2 + 1
f5_transposed_size = (f5_forward_size - 1) * 2 - 2 * 1 + 3 + 1
f5_restoring_output_padding = 1 - (f5_transposed_size - 5)
f5_is_inverse = False
# END SOLUTION


def f5_metric(x, x_back):
    """How far x_back is from x."""
    # BEGIN SOLUTION
    return np.linalg.norm(x_back - x) / np.linalg.norm(x)
    # END SOLUTION


# %% [markdown]
# ### f5_text
# <!-- BEGIN SOLUTION -->
# **Null hypothesis.** The pair is an identity: $C^\top C x = x$ for every image, up to rounding.
#
# **Shapes first.** With `output_padding=1` the result is $6 \times 6$, so as given the pair fails
# even on shape. I compare values at `output_padding=0`, which is that result cropped.
#
# **Metric.** $e = \lVert x_\text{back} - x\rVert / \lVert x\rVert$ in float64. One image with
# $e > 10^{-12}$ rejects the hypothesis.
#
# **Baselines.** A $1 \times 1$ kernel of weight 1 at stride 1 must give $e = 0$, which tests the
# harness. Returning zeros gives $e = 1$, which is what knowing nothing scores.
#
# **Repeats.** 10 kernels, each with 30 images, all standard normal, from seed 0. I report the
# smallest, median and largest $e$.
#
# **Limits.** The result holds for these sizes and for tied, untrained weights; a trained decoder
# may do well on a narrow class of images. The general statement comes from the rank: 25 numbers
# pass through 9.
# <!-- END SOLUTION -->

# %% [markdown]
# # Lab 3: three ways to compute a transposed convolution
#
# One book describes a transposed convolution as stamping copies of the kernel, another as an
# ordinary convolution of an input stuffed with zeros, a third as the transpose of a matrix. In this
# lab you see why these are one linear map, and you write all three.
#
# The lab is one exercise, **L3**, of 10 points. Work in float64: entries are compared to within
# $10^{-13}$.

# %%
import matplotlib.pyplot as plt
import numpy as np
import torch

# %% [markdown]
# ## One sum, read three ways
#
# One dimension shows the idea. A cross-correlation with a kernel $k$ of length $m$, stride $s$ and
# padding $p$ takes a long signal $z$ to a short one:
#
# $$(Cz)_i = \sum_{r=0}^{m-1} k_r\, z_{is + r - p},$$
#
# with $z$ zero outside its range. The transposed convolution takes a short signal $x$, of length
# $n$, to the long signal $y = C^\top x$, of length $(n-1)s + m - 2p$. From
# $\langle Cz, x\rangle = \langle z, y\rangle$, the entry $y_u$ is whatever multiplies $z_u$:
#
# $$y_u = \sum_{(i,\,r)\,:\; is + r - p \,=\, u} x_i\, k_r.$$
#
# **As a matrix.** Write $C$ down, one row for each position of the window, and transpose it.
#
# **By scattering.** Fix $i$ and let $r$ run. Each input $x_i$ contributes one scaled copy of the
# kernel, and successive copies start $s$ places apart. Whatever falls outside $y$ is dropped, so
# here padding makes the output *smaller*.
#
# **By zero insertion.** Fix $u$ instead. Let $\tilde x$ be the *expanded* input, with
# $\tilde x_{is} = x_i$ and zeros in between. Then
#
# $$y_u = \sum_{r=0}^{m-1} k_r\, \tilde x_{u + p - r}.$$
#
# The index of $\tilde x$ falls as $r$ rises. Count $r$ from the other end, and the sum becomes a
# stride-1 cross-correlation of $\tilde x$, inside a border of zeros, with the *flipped* kernel.
# Carry out that substitution yourself: it tells you how wide the border is.
#
# ## A worked example
#
# Take $x = (1, 2, -1)$, $k = (3, 1, 2)$, stride 2 and no padding. The output has 7 entries:
#
# $$C = \begin{pmatrix} 3&1&2&0&0&0&0 \\ 0&0&3&1&2&0&0 \\ 0&0&0&0&3&1&2 \end{pmatrix}, \qquad
# y = C^\top x = (3, 1, 8, 2, 1, -1, -2).$$
#
# Follow $y_2 = 8$ through the figure. On the left two copies of the kernel overlap there, giving
# $2 + 6$. On the right the flipped kernel $(2, 1, 3)$ lies under $(1, 0, 2)$, giving
# $2 \cdot 1 + 1 \cdot 0 + 3 \cdot 2$. With padding 1 the answer would be $(1, 8, 2, 1, -1)$.


# %%
def draw_strips(ax, title, strips):
    """Draw each (label, first column, values, colour) as one row of numbered boxes."""
    for level, (label, first, values, colour) in enumerate(strips):
        ax.text(-0.8, level, label, ha="right", va="center")
        ax.barh(level, 1, 0.8, first - 0.5 + np.arange(len(values)), color=colour, edgecolor="0.4")
        for column, value in enumerate(values, first):
            ax.text(column, level, value, ha="center", va="center")
    ax.set(title=title, xlim=(-3, 8.6), ylim=(3.6, -0.6), aspect="equal")
    ax.axis("off")


example_row = ("output", 0, [3, 1, 8, 2, 1, -1, -2], "navajowhite")
stamps = [
    ("1 times k", 0, [3, 1, 2], "lightblue"),
    ("2 times k", 2, [6, 2, 4], "lightblue"),
    ("-1 times k", 4, [-3, -1, -2], "lightblue"),
]
slides = [
    ("input and zeros", 0, [0, 0, 1, 0, 2, 0, -1, 0, 0], "whitesmoke"),
    ("flipped k, u = 2", 2, [2, 1, 3], "lightblue"),
    ("flipped k, u = 3", 3, [2, 1, 3], "lightblue"),
]
fig, axes = plt.subplots(1, 2, figsize=(10, 2.4))
draw_strips(axes[0], "Scattering", [*stamps, example_row])
draw_strips(axes[1], "Zero insertion", [*slides, example_row])
plt.show()

# %% [markdown]
# ## Tasks
#
# In two dimensions all of this happens along both axes at once, and images are flattened row by
# row, as `reshape(-1)` does.
#
# ### Task 1: by hand (2.5 points)
#
# Take stride 2, no padding, and
#
# $$X = \begin{pmatrix} 1&2 \\ 3&4 \end{pmatrix}, \qquad
# K = \begin{pmatrix} 5&6 \\ 7&8 \end{pmatrix}.$$
#
# Work these out on paper, and enter them as nested lists or arrays.
#
# | name | shape | what it holds |
# |:--|:--|:--|
# | `l3_expanded` | 3 x 3 | $X$ with the zeros inserted, before any border is added |
# | `l3_flipped` | 2 x 2 | the kernel that the zero-insertion method slides |
# | `l3_C` | 4 x 16 | the matrix of the *forward* correlation with $K$, from 4 x 4 to 2 x 2 |
# | `l3_output` | 4 x 4 | the transposed convolution of $X$ with $K$ |

# %%
# BEGIN SOLUTION
l3_expanded = [[1, 0, 2], [0, 0, 0], [3, 0, 4]]
l3_flipped = [[8, 7], [6, 5]]
l3_C = [
    [5, 6, 0, 0, 7, 8, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0],
    [0, 0, 5, 6, 0, 0, 7, 8, 0, 0, 0, 0, 0, 0, 0, 0],
    [0, 0, 0, 0, 0, 0, 0, 0, 5, 6, 0, 0, 7, 8, 0, 0],
    [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 5, 6, 0, 0, 7, 8],
]
l3_output = [[5, 6, 10, 12], [7, 8, 14, 16], [15, 18, 20, 24], [21, 24, 28, 32]]
# END SOLUTION

# %% [markdown]
# That example is a poor test of code: it is square, it has no padding, and its copies of the kernel
# never overlap. The next three tasks ask for the general case. In each of them:
#
# - `x` has shape `(H, W)` and `k` has shape `(kh, kw)`. Both are float64 NumPy arrays, with one
#   channel and no batch axis, and neither need be square.
# - `stride` and `padding` are ints that apply to both axes, with `stride >= 1` and
#   `0 <= padding <= min(kh, kw) - 1`.
# - The result is a 2D array, never empty, of $(H-1)s + k_h - 2p$ rows and $(W-1)s + k_w - 2p$
#   columns.
# - You are building the operator, so a function **earns nothing if torch's transposed convolution,
#   `torch.nn.grad` or autograd runs while it is called**. `conv2d`, `fold`, SciPy and FFTs are
#   allowed, and you may test your functions against anything.
#
# ### Task 2: zero insertion (2.5 points)
#
# Write `transposed_by_zero_insertion(x, k, stride, padding)`: expand the input, give it its border,
# and cross-correlate at stride 1.


# %%
def transposed_by_zero_insertion(x, k, stride, padding):
    """The transposed convolution, as a stride-1 cross-correlation of the expanded input."""
    # BEGIN SOLUTION
    expanded = np.zeros([(side - 1) * stride + 1 for side in x.shape])
    expanded[::stride, ::stride] = x
    bordered = np.pad(expanded, [(side - 1 - padding,) * 2 for side in k.shape])
    windows = np.lib.stride_tricks.sliding_window_view(bordered, k.shape)
    return np.einsum("uvrt,rt->uv", windows, k[::-1, ::-1])
    # END SOLUTION


# %% [markdown]
# ### Task 3: scattering (2.5 points)
#
# Write `transposed_by_scatter(x, k, stride, padding)`: one scaled copy of the kernel for each entry
# of `x`.


# %%
def transposed_by_scatter(x, k, stride, padding):
    """The transposed convolution, from one scaled copy of the kernel per input entry."""
    # BEGIN SOLUTION
    (height, width), (kh, kw) = x.shape, k.shape
    rows, columns = (height - 1) * stride + kh, (width - 1) * stride + kw
    canvas = np.zeros((rows, columns))
    for i, j in np.ndindex(height, width):
        canvas[i * stride : i * stride + kh, j * stride : j * stride + kw] += x[i, j] * k
    return canvas[padding : rows - padding, padding : columns - padding]
    # END SOLUTION


# %% [markdown]
# ### Task 4: the matrix (2.5 points)
#
# Write `transposed_by_matrix(x, k, stride, padding)`: build the matrix of the forward
# cross-correlation, apply its transpose, and return the resulting image (not the matrix).


# %%
def transposed_by_matrix(x, k, stride, padding):
    """The transposed convolution, as the forward matrix's transpose times the flattened input."""
    # BEGIN SOLUTION
    rows = (x.shape[0] - 1) * stride + k.shape[0] - 2 * padding
    columns = (x.shape[1] - 1) * stride + k.shape[1] - 2 * padding
    C = np.zeros((*x.shape, rows, columns))
    for i, j, r, t in np.ndindex(*x.shape, *k.shape):
        u, v = i * stride + r - padding, j * stride + t - padding
        if 0 <= u < rows and 0 <= v < columns:
            C[i, j, u, v] = k[r, t]
    return (C.reshape(x.size, -1).T @ x.ravel()).reshape(rows, columns)
    # END SOLUTION


# %% [markdown]
# ## Try them: where checkerboards come from
#
# The next cell upsamples a flat image with a flat 3 x 3 kernel at stride 2, using torch and each of
# your functions. The four pictures should be identical, but they are not flat: when the stride does
# not divide the kernel size, some outputs receive more copies than others. Image generators built
# from these layers show the same pattern. Which kernel sizes remove it?

# %%
flat_image, flat_kernel = np.ones((4, 5)), np.ones((3, 3))
pictures = {
    "conv_transpose2d": torch.nn.functional.conv_transpose2d(
        torch.tensor(flat_image)[None], torch.tensor(flat_kernel)[None, None], stride=2
    )[0].numpy()
}
for method in (transposed_by_zero_insertion, transposed_by_scatter, transposed_by_matrix):
    try:
        pictures[method.__name__] = method(flat_image, flat_kernel, 2, 0)
    except NotImplementedError:
        print(f"Finish {method.__name__} to see its picture.")

fig, axes = plt.subplots(1, len(pictures), figsize=(2.6 * len(pictures), 2.4), squeeze=False)
for ax, (name, picture) in zip(axes[0], pictures.items(), strict=True):
    ax.imshow(picture, cmap="Blues", vmin=0, vmax=4)
    ax.set_title(name.removeprefix("transposed_"), fontsize=10)
    ax.axis("off")
plt.show()

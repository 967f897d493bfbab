# %% [markdown]
# # Lab 4: convolution arithmetic
#
# How large is the output of a convolution? Which transposed convolution brings that size back, and
# which ordinary convolution is it in disguise? In this lab you derive the rules by counting, and
# then build the matrices whose shapes they describe.
#
# The lab is one exercise, **L4**, of 10 points. Sizes must be exact. Matrix entries are compared in
# float64, to within $10^{-13}$.

# %%
import matplotlib.pyplot as plt
import numpy as np

# %% [markdown]
# ## Counting windows
#
# Axes do not interact, so one axis is enough. An input of $n$ cells gets $p$ zeros at *each* end.
# A window of $m$ cells starts flush with the left end, and moves $s$ cells at a time. Output $i$ is
# the dot product of the kernel with the cells
#
# $$is - p,\quad is - p + 1,\quad \dots,\quad is - p + m - 1,$$
#
# and it exists only if the last of them is still inside the padded input:
#
# $$is - p + m - 1 \;\le\; n - 1 + p.$$
#
# The output size is the number of whole $i \ge 0$ that satisfy this. Cells at the right end that
# cannot fill another window are never read, so inputs of different sizes can give outputs of one
# size, as 7 and 8 do here.

# %%
fig, axes = plt.subplots(1, 3, figsize=(10, 2.2))
for ax, (cells, rim, starts) in zip(
    axes, [(7, 0, [0, 2, 4]), (8, 0, [0, 2, 4]), (7, 1, [-1, 1, 3, 5])], strict=True
):
    ax.barh(0, 1, 0.9, np.arange(-rim, cells + rim), color="white", edgecolor="0.6")
    ax.barh(0, 1, 0.9, np.arange(cells), color="lightblue", edgecolor="0.4")
    ax.barh(1 + np.arange(len(starts)), 3, 0.6, starts, color="navajowhite", edgecolor="0.4")
    for level, start in enumerate(starts):
        ax.text(start + 1.5, level + 1, f"i = {level}", ha="center", va="center", fontsize=9)
    ax.set(title=f"n = {cells}, m = 3, s = 2, p = {rim}", xlim=(-1.2, 8.2), ylim=(4.6, -0.6))
    ax.axis("off")
plt.show()

# %% [markdown]
# ## The same thing as a matrix
#
# Each window is one row of a matrix. The left picture, with the kernel $(a, b, c)$, is
#
# $$C = \begin{pmatrix} a&b&c&0&0&0&0 \\ 0&0&a&b&c&0&0 \\ 0&0&0&0&a&b&c \end{pmatrix}.$$
#
# An image works the same way once it is flattened row by row. A 2 x 2 kernel with rows $(a, b)$ and
# $(c, d)$ has four positions on a 3 x 3 image:
#
# $$C = \begin{pmatrix} a&b&0&c&d&0&0&0&0 \\ 0&a&b&0&c&d&0&0&0 \\
# 0&0&0&a&b&0&c&d&0 \\ 0&0&0&0&a&b&0&c&d \end{pmatrix}.$$
#
# The *transposed convolution* is $C^\top$. It takes 3 numbers back to 7, or 4 back to 9. It
# restores the size and, in general, not the values. Its `kernel`, `stride` and `padding` are, by
# convention, those of the forward convolution that it transposes.
#
# ## A worked example
#
# A 3 x 3 kernel at stride 2, without padding, has two positions along each side of a 5 x 5 image.
# The transposed convolution therefore takes 2 x 2 to 5 x 5. Look at the rows of $C^\top$ along one
# axis:
#
# $$C^\top \begin{pmatrix} y_0 \\ y_1 \end{pmatrix}
# = \begin{pmatrix} a&0 \\ b&0 \\ c&a \\ 0&b \\ 0&c \end{pmatrix}
# \begin{pmatrix} y_0 \\ y_1 \end{pmatrix}
# = \begin{pmatrix} a y_0 \\ b y_0 \\ c y_0 + a y_1 \\ b y_1 \\ c y_1 \end{pmatrix}.$$
#
# Slide the **flipped** kernel $(c, b, a)$ along $(0, 0, y_0, 0, y_1, 0, 0)$, one cell at a time,
# and the same five numbers come out. So this transposed convolution is an ordinary one, on an input
# with zeros between its entries and a border of zeros around them. At stride 1, where 4 x 4 goes to
# 2 x 2, the border alone is enough.

# %%
fig, axes = plt.subplots(1, 2, figsize=(7, 3.2))
for ax, (title, side, filled) in zip(
    axes,
    [("stride 1: 2 x 2 back to 4 x 4", 6, [2, 3]), ("stride 2: 2 x 2 back to 5 x 5", 7, [2, 4])],
    strict=True,
):
    picture = np.zeros((side, side))
    picture[np.ix_(filled, filled)] = 1
    ax.pcolormesh(picture, cmap="Blues", vmin=0, vmax=2, edgecolors="0.7", linewidth=0.5)
    ax.add_patch(plt.Rectangle((0, 0), 3, 3, fill=False, edgecolor="C1", linewidth=3))
    ax.set(title=title, aspect="equal", xlim=(-0.2, 7.2), ylim=(7.2, -0.2))
    ax.axis("off")
fig.supxlabel("Blue: the input. White: zeros. Orange: the first window.", fontsize=10)
plt.show()

# %% [markdown]
# ## Tasks
#
# Throughout, `kernel` is a size (an int) and `k` is a float64 NumPy array of weights. `size`,
# `stride`, `padding` and `output_padding` are ints, for one axis. There is no dilation, and the
# kernel always fits at least once.
#
# ### Task 1: the forward size (1.5 points)
#
# Write `conv_output_size(size, kernel, stride, padding)`. It returns the number of outputs of a
# convolution over `size` cells, with `padding` zeros at each end.


# %%
def conv_output_size(size, kernel, stride, padding):
    """The length of a convolution's output along one axis."""
    # BEGIN SOLUTION
    return (size + 2 * padding - kernel) // stride + 1
    # END SOLUTION


# %% [markdown]
# ### Task 2: the transposed size (1.5 points)
#
# Write `transposed_output_size(size, kernel, stride, padding, output_padding)`. Here `size` is the
# length of the transposed convolution's *input*. Of all the lengths that the forward convolution
# takes to `size`, the transposed convolution returns the shortest, lengthened at one end by
# `output_padding` cells, where `0 <= output_padding < stride`. Return that length. It is the rule
# of torch's `ConvTranspose1d`, and the arguments always leave at least one cell.


# %%
def transposed_output_size(size, kernel, stride, padding, output_padding):
    """The length of a transposed convolution's output along one axis."""
    # BEGIN SOLUTION
    return (size - 1) * stride + kernel - 2 * padding + output_padding
    # END SOLUTION


# %% [markdown]
# ### Task 3: the three modes (1 point)
#
# At stride 1, three amounts of padding have names.
#
# | `mode` | meaning |
# |:--|:--|
# | `"valid"` | every window lies wholly on the input |
# | `"same"` | the output is as long as the input (asked only for an odd `kernel`) |
# | `"full"` | every window that touches at least one input cell gives an output |
#
# Write `mode_padding(kernel, mode)`. It returns the number of zeros at *each* end, as one int.


# %%
def mode_padding(kernel, mode):
    """The padding at each end that a stride-1 convolution needs in this mode."""
    # BEGIN SOLUTION
    return {"valid": 0, "same": kernel // 2, "full": kernel - 1}[mode]
    # END SOLUTION


# %% [markdown]
# ### Task 4: the convolution in disguise (2 points)
#
# Generalise the worked example. A transposed convolution with this `kernel`, `stride` and `padding`
# (at most `kernel - 1`, and no output padding) equals an ordinary convolution with the flipped
# kernel. Write `equivalent_convolution(kernel, stride, padding)`. It returns a tuple of three ints:
#
# 1. the number of zeros between neighbouring input entries,
# 2. the number of zeros in the border, at each end,
# 3. the stride of the ordinary convolution.
#
# To test it, check that your answer, put through task 1, gives the size from task 2.


# %%
def equivalent_convolution(kernel, stride, padding):
    """(zeros between entries, border, stride) of the ordinary convolution that does the same."""
    # BEGIN SOLUTION
    return stride - 1, kernel - 1 - padding, 1
    # END SOLUTION


# %% [markdown]
# ### Task 5: the strided matrix (2 points)
#
# Write `strided_matrix(n_in, k, stride)`. It returns the matrix of the cross-correlation (no flip,
# no padding) of `n_in` cells with the 1D kernel `k`: one row for each window and `n_in` columns,
# whether or not every cell is read. The 3 x 7 matrix above is one case.


# %%
def strided_matrix(n_in, k, stride):
    """The matrix of an unpadded 1D cross-correlation with this stride."""
    # BEGIN SOLUTION
    starts = range(0, n_in - len(k) + 1, stride)
    C = np.zeros((len(starts), n_in))
    for row, first in enumerate(starts):
        C[row, first : first + len(k)] = k
    return C
    # END SOLUTION


# %% [markdown]
# ### Task 6: the matrix of an image (2 points)
#
# Write `matrix_2d(shape, k)`. `shape` is the input's `(H, W)` and `k` is a 2D kernel; neither need
# be square. Return the matrix of the cross-correlation at stride 1 (no flip, no padding), with both
# the input and the output flattened row by row. The 4 x 9 matrix above is one case.


# %%
def matrix_2d(shape, k):
    """The matrix of an unpadded, stride-1 2D cross-correlation on row-major images."""
    # BEGIN SOLUTION
    (height, width), (kh, kw) = shape, k.shape
    h_out, w_out = height - kh + 1, width - kw + 1
    C = np.zeros((h_out, w_out, height, width))
    for i, j in np.ndindex(h_out, w_out):
        C[i, j, i : i + kh, j : j + kw] = k
    return C.reshape(h_out * w_out, height * width)
    # END SOLUTION


# %% [markdown]
# ## Try it: the size comes back, the picture does not
#
# The next cell uses your `matrix_2d` to apply an edge detector to a small image, and then applies
# the transpose. What has been lost, and which vector in the null space of $C$ explains it?

# %%
letter = np.zeros((9, 9))
letter[1:3, 1:8] = letter[1:8, 3:6] = 1
try:
    edges = np.asarray(matrix_2d((9, 9), np.array([[1.0, 0, -1], [2, 0, -2], [1, 0, -1]])))
except NotImplementedError:
    print("Finish task 6 to see the pictures.")
else:
    detected = edges @ letter.ravel()
    stages = {"$x$": letter, "$Cx$": detected, "$C^T C x$": edges.T @ detected}
    fig, axes = plt.subplots(1, 3, figsize=(8, 2.6))
    for ax, side, (title, picture) in zip(axes, (9, 7, 9), stages.items(), strict=True):
        peak = abs(picture).max()
        ax.imshow(picture.reshape(side, side), cmap="RdBu", vmin=-peak, vmax=peak)
        ax.set(title=f"{title}: {side} x {side}", xticks=[], yticks=[])
    plt.show()

# %% [markdown]
# # Lab 2: the adjoint of a 2D convolution
#
# Without its bias, a convolutional layer is a linear map, so it has a matrix $C$, and the
# gradient that it passes backwards is $C^\top$ times the gradient that it receives. In this lab
# you build both for the real thing: a batch, several channels, stride, padding and dilation. Then
# you show that `ConvTranspose2d` computes this same $C^\top$.
#
# The lab is one exercise, **L2**, of 10 points. Work in float64: entries are compared to within
# $10^{-13}$.

# %%
import matplotlib.pyplot as plt
import numpy as np
import torch

# %% [markdown]
# ## The forward map
#
# The input $X$ has shape $(N, C_{in}, H, W)$ and the weight $K$ has shape
# $(C_{out}, C_{in}, k_h, k_w)$. With stride $s$, padding $p$ and dilation $d$, each a pair,
#
# $$Y_{n,o,i,j} = \sum_{c,r,t} K_{o,c,r,t}\; X_{n,c,u,v}, \qquad
# u = i s_h + r d_h - p_h, \quad v = j s_w + t d_w - p_w,$$
#
# where $X$ counts as zero outside the image. This is a cross-correlation: the kernel is not
# flipped. A dilated kernel spans $d(k-1)+1$ pixels, and only windows that fit inside the padded
# image give an output, so
#
# $$H_{out} = \left\lfloor \frac{H + 2p_h - d_h(k_h-1) - 1}{s_h} \right\rfloor + 1,$$
#
# and likewise for the width. The figure shows the pixels that two neighbouring outputs read.

# %%
fig, axes = plt.subplots(1, 3, figsize=(9, 2.6))
for ax, (step, rim, gap) in zip(axes, [(2, 0, 1), (2, 1, 1), (2, 1, 2)], strict=True):
    picture = np.pad(np.ones((5, 7)), rim)
    ax.pcolormesh(picture, cmap="Blues", vmin=0, vmax=4, edgecolors="0.7", linewidth=0.5)
    across, down = np.meshgrid(0.5 + gap * np.arange(3), 0.5 + gap * np.arange(2))
    ax.plot(across.ravel(), down.ravel(), "o", ms=13, mfc="none", mew=2, color="C0")
    ax.plot(across.ravel() + step, down.ravel(), "x", ms=7, mew=2, color="C3")
    ax.set_title(f"stride {step}, padding {rim}, dilation {gap}", fontsize=10)
    ax.set(xlim=(rim - 1.1, rim + 8.1), ylim=(rim + 6.1, rim - 1.1), aspect="equal")
    ax.axis("off")
fig.supxlabel(
    "A 2 x 3 kernel on a 5 x 7 image (blue; padding is white). "
    "Circles feed $Y_{0,0}$, crosses feed $Y_{0,1}$.",
    fontsize=10,
)
plt.show()

# %% [markdown]
# ## Its adjoint
#
# Flatten $X$ and $Y$ in NCHW order, as `reshape(-1)` does. The sum above then reads
# $\operatorname{vec} Y = C \operatorname{vec} X$. The adjoint is the one map that takes any $dY$
# of $Y$'s shape to a $dX$ of $X$'s shape such that, for every $X$,
#
# $$\langle CX,\, dY\rangle = \langle X,\, dX\rangle.$$
#
# The left side is a sum of products $K_{o,c,r,t}\, X_{n,c,u,v}\, dY_{n,o,i,j}$. Collect those that
# hold one given pixel of $X$: their other two factors add up to that pixel of $dX$. So each entry
# of $dY$ travels back, through the same weights, to the pixels that it was computed from, and
# $\operatorname{vec} dX = C^\top \operatorname{vec} dY$. By the chain rule this is also the
# gradient of a loss with respect to $X$, when $dY$ is its gradient with respect to $Y$.
#
# ### A worked example
#
# Take one image and one channel, with stride $(2, 1)$, padding $(1, 0)$ and no dilation:
#
# $$X = \begin{pmatrix} 1&2&0 \\ 3&-1&2 \\ 0&1&4 \end{pmatrix}, \quad
# K = \begin{pmatrix} 2&-1 \\ 1&3 \end{pmatrix}, \quad
# C = \begin{pmatrix} 1&3&0&0&0&0&0&0&0 \\ 0&1&3&0&0&0&0&0&0 \\
# 0&0&0&2&-1&0&1&3&0 \\ 0&0&0&0&2&-1&0&1&3 \end{pmatrix}.$$
#
# In the first two rows of $C$ the top of the kernel lies on padding, which has no column. Now
#
# $$Y = \begin{pmatrix} 7&2 \\ 10&9 \end{pmatrix}, \qquad
# dY = \begin{pmatrix} 1&-2 \\ 3&1 \end{pmatrix} \;\text{ gives }\;
# dX = \begin{pmatrix} 1&1&-6 \\ 6&-1&-1 \\ 3&10&3 \end{pmatrix},$$
#
# and both inner products are 42. The middle column of $X$ is read by two windows, so the middle
# column of $dX$ holds sums: $10 = 3 \cdot 3 + 1 \cdot 1$. Autograd agrees:

# %%
example_X = torch.tensor([[[[1.0, 2, 0], [3, -1, 2], [0, 1, 4]]]]).double().requires_grad_()
example_K = torch.tensor([[[[2.0, -1], [1, 3]]]]).double()
example_dY = torch.tensor([[[[1.0, -2], [3, 1]]]]).double()

example_Y = torch.nn.functional.conv2d(example_X, example_K, stride=(2, 1), padding=(1, 0))
example_loss = (example_Y * example_dY).sum()
example_loss.backward()
print("dX =", example_X.grad[0, 0].tolist())
print("<CX, dY> =", example_loss.item(), "  <X, dX> =", (example_X * example_X.grad).sum().item())

# %% [markdown]
# ## Tasks
#
# In tasks 1 and 2:
#
# - `weight` is a float64 NumPy array of shape `(C_out, C_in, kh, kw)`.
# - `input_shape` is the tuple `(N, C_in, H, W)`.
# - `stride`, `padding` and `dilation` are `(height, width)` pairs of ints. Padding may be zero, or
#   wider than the kernel. The output is never empty.
# - You are building the operator, so a function **earns nothing if torch's transposed convolution,
#   `torch.nn.grad` or autograd runs while it is called**. `conv2d`, `fold`, SciPy and FFTs are
#   allowed, and you may test your functions against anything.
#
# ### Task 1: the matrix (3 points)
#
# Write `conv2d_matrix(weight, input_shape, stride, padding, dilation)`. It returns $C$, with
# $N C_{out} H_{out} W_{out}$ rows and $N C_{in} H W$ columns, so that `C @ X.reshape(-1)` is
# `Y.reshape(-1)` for the whole batch.


# %%
def conv2d_matrix(weight, input_shape, stride, padding, dilation):
    """The matrix that maps the NCHW-flattened input to the NCHW-flattened output."""
    # BEGIN SOLUTION
    batch, c_in, height, width = input_shape
    c_out, _, kh, kw = weight.shape
    h_out = (height + 2 * padding[0] - dilation[0] * (kh - 1) - 1) // stride[0] + 1
    w_out = (width + 2 * padding[1] - dilation[1] * (kw - 1) - 1) // stride[1] + 1
    one_image = np.zeros((c_out, h_out, w_out, c_in, height, width))
    for i, j, r, t in np.ndindex(h_out, w_out, kh, kw):
        u = i * stride[0] + r * dilation[0] - padding[0]
        v = j * stride[1] + t * dilation[1] - padding[1]
        if 0 <= u < height and 0 <= v < width:
            one_image[:, i, j, :, u, v] = weight[:, :, r, t]
    # The images of a batch never mix, so C is block diagonal.
    return np.kron(np.eye(batch), one_image.reshape(c_out * h_out * w_out, -1))
    # END SOLUTION


# %% [markdown]
# Once it works, the next cell draws a matrix for two images, two input channels and three output
# channels, transposed to fit the page. Find the images, the channels and the effect of padding.

# %%
numbered_weights = np.arange(1.0, 25).reshape(3, 2, 2, 2)
try:
    pattern = conv2d_matrix(numbered_weights, (2, 2, 4, 4), (1, 1), (1, 1), (1, 1))
except NotImplementedError:
    print("Finish task 1 to see the matrix.")
else:
    plt.figure(figsize=(8, 3.6))
    plt.imshow(np.ma.masked_equal(np.asarray(pattern).T, 0), interpolation="nearest")
    plt.gca().set(title="$C^T$, coloured by weight", xlabel="entry of dY", ylabel="entry of dX")
    plt.show()

# %% [markdown]
# ### Task 2: the adjoint (4 points)
#
# Write `conv2d_adjoint(dy, weight, input_shape, stride, padding, dilation)`. `dy` is a float64
# array of shape `(N, C_out, H_out, W_out)`. Return $dX$, of shape `input_shape`. A pixel that no
# window reads has gradient zero. Try to do without the matrix: for one 224 x 224 colour image and
# 64 output channels it would fill terabytes.


# %%
def conv2d_adjoint(dy, weight, input_shape, stride, padding, dilation):
    """The transpose of the convolution applied to dy, as an array of shape input_shape."""
    # BEGIN SOLUTION
    dx = np.zeros(input_shape)
    for i, j, r, t in np.ndindex(*dy.shape[2:], *weight.shape[2:]):
        u = i * stride[0] + r * dilation[0] - padding[0]
        v = j * stride[1] + t * dilation[1] - padding[1]
        if 0 <= u < input_shape[2] and 0 <= v < input_shape[3]:
            dx[:, :, u, v] += dy[:, :, i, j] @ weight[:, :, r, t]
    return dx
    # END SOLUTION


# %% [markdown]
# ### Task 3: which input size? (1 point)
#
# Your adjoint is told `input_shape`. `ConvTranspose2d` sees only $dY$, and because of the floor
# several input sizes share one output size. It returns
#
# $$(H_{out} - 1)\,s - 2p + d(k-1) + 1 + \mathtt{output\_padding}$$
#
# rows, and leaves the last term to you. Despite the name, the extra rows need not be zero: they
# are rows of $dX$ like any other.
#
# Write `output_padding_for(size, kernel, stride, padding, dilation)`. All five arguments are ints,
# for one axis; `size` is the length of the forward convolution's *input*. Return the int
# `output_padding` with which the transposed convolution comes back to exactly `size`.


# %%
def output_padding_for(size, kernel, stride, padding, dilation):
    """The output_padding that restores an input of this size along one axis."""
    # BEGIN SOLUTION
    return (size + 2 * padding - dilation * (kernel - 1) - 1) % stride
    # END SOLUTION


# %% [markdown]
# ### Task 4: a dot test of the library (2 points)
#
# The identity $\langle Cx, y\rangle = \langle x, C^\top y\rangle$ tests an adjoint with no matrix
# and no known answer. Use it on torch:
#
# 1. Make a `torch.nn.Conv2d` from 2 channels to 3, with a stride above 1 and some padding, and the
#    `torch.nn.ConvTranspose2d` from 3 channels to 2 that should be its adjoint. Use float64 and
#    no bias, and give both the same weight. Compare the shapes of the two weights before you swap
#    any axes.
# 2. Draw a random $x$ and a random $y$, and compute both inner products.
# 3. Print `PASS` if they agree to within $10^{-12}$, absolute or relative, and `FAIL` otherwise.
#
# A test is worth something only if it can fail. The grader runs your code again with the output of
# torch's transposed convolution made slightly wrong, and your `PASS` has to disappear.

# %%
# BEGIN SOLUTION
torch.manual_seed(0)
settings = {"kernel_size": (2, 3), "stride": 2, "padding": 1, "bias": False, "dtype": torch.float64}
forward = torch.nn.Conv2d(2, 3, **settings)
backward = torch.nn.ConvTranspose2d(3, 2, **settings)
backward.weight = forward.weight

image = torch.randn(1, 2, 7, 6, dtype=torch.float64)
features = forward(image)
probe = torch.randn_like(features)
left = (features * probe).sum().item()
right = (image * backward(probe, output_size=image.shape)).sum().item()
print(f"<Cx, y> = {left:.15f}   <x, C^T y> = {right:.15f}")
print("PASS" if abs(left - right) <= 1e-12 else "FAIL")
# END SOLUTION

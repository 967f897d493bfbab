# %% [markdown]
# # Lab 5: Toeplitz layers, and listening to kernels
#
# Three seconds of sound are about 70,000 numbers, so a dense layer that kept the length would need
# five billion weights. In this lab you cut that layer down to a convolution, and then use
# convolutions to pick the notes out of a melody.
#
# The lab is one exercise, **L5**, of 10 points. Work in float64: entries are compared to within
# $10^{-13}$. Vectors and matrices arrive as float64 NumPy arrays, and sizes as ints.

# %%
import matplotlib.pyplot as plt
import numpy as np
from IPython.display import Audio, display

# %% [markdown]
# ## Two readings of $Ax$
#
# **By rows.** Each entry of $Ax$ is the dot product of a row $a$ with $x$. In the plane, if $a$ and
# $x$ make the angles $\alpha$ and $\xi$ with the first axis,
#
# $$a^\top x = \|a\|\,\|x\|\,(\cos\alpha\cos\xi + \sin\alpha\sin\xi)
# = \|a\|\,\|x\|\cos(\xi - \alpha).$$
#
# Any two vectors lie in a plane, so this holds in every dimension. A row is a *template*: its
# output is largest when $x$ points the same way, zero at a right angle, and most negative when $x$
# points the opposite way.
#
# **By columns.** $Ax$ is also a mixture of the columns of $A$, in the amounts that $x$ lists:
#
# $$\begin{pmatrix} 3&4 \\ 0&2 \\ -4&3 \end{pmatrix} \begin{pmatrix} 4 \\ 3 \end{pmatrix}
# = 4 \begin{pmatrix} 3 \\ 0 \\ -4 \end{pmatrix} + 3 \begin{pmatrix} 4 \\ 2 \\ 3 \end{pmatrix}
# = \begin{pmatrix} 24 \\ 6 \\ -7 \end{pmatrix}.$$
#
# Read by rows, the same example says that $(3, 4)$ nearly points along $x$, at a cosine of $0.96$,
# while $(-4, 3)$ points slightly away from it, at $-0.28$.
#
# ### Task 1: alignment (1 point)
#
# Write `alignment(a, x)`. For two nonzero vectors of the same length, it returns the cosine of the
# angle between them.


# %%
def alignment(a, x):
    """The cosine of the angle between two nonzero vectors."""
    # BEGIN SOLUTION
    return a @ x / (np.linalg.norm(a) * np.linalg.norm(x))
    # END SOLUTION


# %% [markdown]
# ### Task 2: a mixture of columns (1 point)
#
# Write `combine_columns(A, x)`. `A` has shape `(m, n)` and `x` has `n` entries. Return the vector
# $Ax$, of `m` entries, by adding up weighted columns.


# %%
def combine_columns(A, x):
    """A times x, as a weighted sum of the columns of A."""
    # BEGIN SOLUTION
    return sum(amount * column for amount, column in zip(x, A.T, strict=True))
    # END SOLUTION


# %% [markdown]
# ## From a dense layer to a convolution
#
# Two facts about natural signals make most of a dense layer's weights unnecessary.
#
# - **Locality.** Nearby samples belong together and distant ones hardly do. Let output $i$ see only
#   a short window that starts at sample $i$, and set the rest of its row to zero.
# - **Stationarity.** A pattern means the same whenever it occurs. Let every row use the same
#   weights: the *kernel*.
#
# The result is constant along each diagonal, which is what *Toeplitz* means. In the figure, equal
# colours are one and the same weight. One kernel finds only one pattern, so a layer holds several
# kernels, each with a matrix of its own.

# %%
row_number, column_number = np.indices((4, 6))
lag = column_number - row_number
outside = (lag < 0) | (lag > 2)
layers = {
    "dense: 24 weights": np.ma.array(6 * row_number + column_number),
    "local: 12 weights": np.ma.array(6 * row_number + column_number, mask=outside),
    "local and shared: 3 weights": np.ma.array(lag, mask=outside),
}
fig, axes = plt.subplots(1, 3, figsize=(9, 2.2))
for ax, (title, layer) in zip(axes, layers.items(), strict=True):
    ax.pcolormesh(layer, cmap="turbo", vmin=0, vmax=layer.max() + 0.5, alpha=0.75, edgecolors="w")
    ax.set(title=title, aspect="equal", ylim=(4, 0), xticks=[], yticks=[])
plt.show()

# %% [markdown]
# ### Task 3: the layer (2 points)
#
# Write `toeplitz_layer(n_in, kernels)`. `kernels` has shape `(n_kernels, kernel_size)`, one kernel
# in each row, with `kernel_size <= n_in`. Return an array of shape `(n_kernels, n_out, n_in)`: for
# each kernel, the matrix of its cross-correlation (no flip, no padding, stride 1), where `n_out` is
# the number of windows that fit.


# %%
def toeplitz_layer(n_in, kernels):
    """One Toeplitz matrix for each kernel, stacked to shape (n_kernels, n_out, n_in)."""
    # BEGIN SOLUTION
    n_kernels, kernel_size = kernels.shape
    n_out = n_in - kernel_size + 1
    matrices = np.zeros((n_kernels, n_out, n_in))
    for i in range(n_out):
        matrices[:, i, i : i + kernel_size] = kernels
    return matrices
    # END SOLUTION


# %% [markdown]
# ### Task 4: what it saves (1.5 points)
#
# Write `parameter_counts(n_in, n_kernels, kernel_size)`. It returns the tuple of ints
# `(dense, local, shared)`: the number of free weights in the whole array of task 3 when every entry
# is free, when only locality is imposed, and when the weights are shared as well. There are no
# biases. The figure shows `n_in = 6` with one kernel of size 3.


# %%
def parameter_counts(n_in, n_kernels, kernel_size):
    """The number of weights in a (dense, local, shared) layer with the same outputs."""
    # BEGIN SOLUTION
    outputs = n_kernels * (n_in - kernel_size + 1)
    return outputs * n_in, outputs * kernel_size, n_kernels * kernel_size
    # END SOLUTION


# %% [markdown]
# ## A melody
#
# Here are eight notes of 0.4 s each, at 22,050 samples a second, with some hiss. Each note is a
# pure tone that starts at its own point in the cycle, its *phase*. Turn the volume down first.

# %%
RATE, NOTE_SAMPLES = 22_050, 8_820
PITCHES = np.array([1661.0, 1244.0, 830.0, 932.0])
TUNE = [0, 1, 2, 3, 1, 0, 3, 2]
PHASES = np.pi * np.array([0, 0.5, 1, 0.3, 1, 0.5, 1.6, 0.5])

turns = np.outer(PITCHES[TUNE] / RATE, np.arange(NOTE_SAMPLES))
melody = np.exp(1j * (2 * np.pi * turns + PHASES[:, None])).imag.ravel()
melody += np.random.default_rng(5).uniform(-0.3, 0.3, melody.size)
display(Audio(melody, rate=RATE))

# %% [markdown]
# The waveform shows a change of note only under a magnifying glass. One Fourier transform of the
# whole clip would show the four pitches, but not their order. A *spectrogram* transforms one short
# piece at a time, and shows both.

# %%
fig, axes = plt.subplots(1, 2, figsize=(10, 3))
close_up = np.arange(2 * NOTE_SAMPLES - 90, 2 * NOTE_SAMPLES + 90)
axes[0].plot(1000 * close_up / RATE, melody[close_up], linewidth=1)
axes[0].axvline(800, color="0.5", linestyle=":")
axes[0].set(title="Waveform, from the second note to the third", xlabel="time (ms)")
axes[1].specgram(melody, NFFT=1024, Fs=RATE, noverlap=0, cmap="magma", vmin=-60)
axes[1].set(title="Spectrogram", xlabel="time (s)", ylabel="frequency (Hz)", ylim=(500, 2000))
fig.subplots_adjust(wspace=0.25, bottom=0.18)
plt.show()

# %% [markdown]
# ### Task 5: a kernel that is a note (1.5 points)
#
# A convolution is a running dot product, so the kernel that finds a note is a piece of that note.
#
# Write `note_kernel(frequency, n_samples, rate)`. It returns `n_samples` values of the sine wave of
# amplitude 1 and `frequency` cycles a second that starts at phase 0. Sample $i$, counted from 0, is
# taken at the time $i / \texttt{rate}$ seconds.


# %%
def note_kernel(frequency, n_samples, rate):
    """The first n_samples samples of a unit sine wave of this frequency, in Hz."""
    # BEGIN SOLUTION
    return np.sin(2 * np.pi * frequency * np.arange(n_samples) / rate)
    # END SOLUTION


# %% [markdown]
# The next cell slides 20 ms of each pitch along the melody and draws the size of the response. It
# also plays the first response: that kernel lets its own note through and mutes the rest, hiss
# included.

# %%
try:
    templates = [np.ravel(note_kernel(pitch, 441, RATE)) for pitch in PITCHES]
except NotImplementedError:
    print("Finish task 5 to see and hear the responses.")
else:
    responses = np.array([np.correlate(melody, template, "same") for template in templates])
    envelopes = np.abs(responses).reshape(len(PITCHES), -1, 147).max(axis=2)
    seconds = np.linspace(0, melody.size / RATE, envelopes.shape[1])
    plt.figure(figsize=(9, 3.2))
    for level, envelope in enumerate(0.45 * envelopes / envelopes.max()):
        plt.fill_between(seconds, level - envelope, level + envelope)
    plt.yticks(range(len(PITCHES)), [f"{pitch:.0f} Hz" for pitch in PITCHES])
    plt.gca().set(title="Response of each kernel", xlabel="time (s)", ylim=(3.6, -0.6))
    plt.show()
    display(Audio(responses[0], rate=RATE))

# %% [markdown]
# ### Task 6: name the notes (3 points)
#
# Write `detect_notes(signal, frequencies, note_samples, rate)`.
#
# - `signal` is a vector of samples, taken `rate` times a second. It consists of consecutive slots
#   of `note_samples` samples. Ignore an incomplete slot at the end.
# - Each slot holds one pure tone from the vector `frequencies` (in Hz, in no particular order),
#   with **any phase**, and noise of up to 0.3 of the tone's amplitude. The frequencies and the rate
#   need not be the melody's, but slots last about 0.4 s and frequencies are 100 Hz or more apart.
# - Return one int for each whole slot: the index into `frequencies`, counted from 0, of its tone.
#
# Before you start, work out the dot product of a note with its own kernel when the note's phase is
# $0$, $\pi/2$ and $\pi$. It may help that
#
# $$\sin(\omega t + \varphi) = \cos\varphi\,\sin\omega t + \sin\varphi\,\cos\omega t.$$


# %%
def detect_notes(signal, frequencies, note_samples, rate):
    """For each whole slot of the signal, the index of the frequency that sounds in it."""
    # BEGIN SOLUTION
    n_slots = len(signal) // note_samples
    slots = signal[: n_slots * note_samples].reshape(n_slots, note_samples)
    angles = 2 * np.pi * np.outer(np.arange(note_samples) / rate, frequencies)
    # The phase only turns the point (sine response, cosine response) about the origin.
    return np.hypot(slots @ np.sin(angles), slots @ np.cos(angles)).argmax(axis=1)
    # END SOLUTION


# %%
try:
    print("heard: ", np.ravel(detect_notes(melody, PITCHES, NOTE_SAMPLES, RATE)).tolist())
    print("played:", TUNE)
except NotImplementedError:
    print("Finish task 6 to compare what it hears with what was played.")

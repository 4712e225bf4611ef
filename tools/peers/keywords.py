"""Scores a keyword or wake-word model in stock LiteRT on WAV files, with no code of hone's.

Prints a JSON object with each file's scores. The features are computed here, in numpy, and a wake
model hears the file as a stream, as on a device. Run it in the torch environment.
"""

import argparse
import json
import wave
from collections.abc import Callable
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from numpy.lib.stride_tricks import sliding_window_view

RATE = 16000


def read(path: Path) -> np.ndarray:
    """Returns 16-bit mono sound at RATE, which must be a multiple of the file's."""
    with wave.open(str(path)) as file:
        sound = np.frombuffer(file.readframes(file.getnframes()), "<i2")
        factor = RATE // file.getframerate()
    spread = np.zeros(len(sound) * factor)
    spread[::factor] = sound
    taps = np.arange(-10 * factor, 10 * factor + 1)  # the filter of scipy's resample_poly
    smooth = np.convolve(spread, np.sinc(taps / factor) * np.kaiser(len(taps), 5), "same")
    return np.asarray(np.clip(np.rint(smooth), -32768, 32767).astype(np.int64))


def frames(sound: np.ndarray, step: int) -> np.ndarray:
    """Returns the frames of 30 ms in the first second."""
    second = np.pad(sound[:RATE], (0, max(RATE - len(sound), 0)))
    return sliding_window_view(second, 480)[::step]


def mel_matrix(low: float, high: float) -> np.ndarray:
    """Returns the weights [257 bins, 40 bands]."""
    bins, ends = (np.log1p(np.array(f) / 700) for f in (np.arange(257) * RATE / 512, [low, high]))
    corners, spacing = np.linspace(ends[0], ends[1], 42, retstep=True)
    return np.asarray(np.maximum(1 - np.abs(bins[:, None] - corners[1:-1]) / spacing, 0))


def mlperf(sound: np.ndarray) -> np.ndarray:
    spectrum = np.fft.rfft(frames(sound / sound.max(), 320) * np.hanning(481)[:-1], 512)
    logs = np.log(np.abs(spectrum) @ mel_matrix(20, 4000) + 1e-6)
    return np.asarray(
        logs @ np.cos(np.pi / 40 * np.outer(np.arange(40) + 0.5, np.arange(10))) / np.sqrt(20)
    )


def q15(x: np.ndarray) -> np.ndarray:
    """Rounds a complex product of 15-bit fractions."""
    return np.asarray(np.floor(x.real / 32768 + 0.5) + 1j * np.floor(x.imag / 32768 + 0.5))


def phasors(turns: np.ndarray) -> np.ndarray:
    return q15(32767 * 32768 * np.exp(-2j * np.pi * turns))


def fixed_fft(x: np.ndarray) -> np.ndarray:
    """Transforms rows whose length is a power of 4, as KISS FFT does in 16 bits."""
    size = x.shape[1]
    if size == 1:
        return x
    parts = [q15(fixed_fft(x[:, i::4]) * 8191) for i in range(4)]
    parts[1:] = [q15(parts[i] * phasors(i * np.arange(size // 4) / size)) for i in (1, 2, 3)]
    return np.hstack([sum(parts[i] * (-1j) ** (i * k) for i in range(4)) for k in range(4)])


def micro_bands(sound: np.ndarray) -> np.ndarray:
    """Returns the level of each mel band in each frame."""
    window = np.rint(4096 * np.sin(np.pi * (np.arange(480) + 0.5) / 480) ** 2).astype(np.int64)
    x = np.pad(frames(sound, 320) * window >> 12, ((0, 0), (0, 32)))
    shift = 15 - np.frexp(np.abs(x).max(axis=1, keepdims=True))[1]
    x <<= shift
    packed = q15(fixed_fft(x[:, ::2] + 1j * x[:, 1::2]) * 16383)
    k = np.arange(1, 129)
    a, b = packed[:, k], packed[:, 256 - k].conj()
    odd = q15((a - b) * phasors(k / 512 + 0.25))
    power = np.zeros((len(x), 257))
    for bins, value in (k, a + b + odd), (256 - k, (a + b - odd).conj()):
        power[:, bins] = (value.real // 2) ** 2 + (value.imag // 2) ** 2
    bands = power @ np.rint(4096 * mel_matrix(125, 7500))
    return np.asarray(np.rint(np.sqrt(bands)).astype(np.int64) >> shift)


def micro_speech(sound: np.ndarray) -> np.ndarray:
    """Has the exact gain and logarithm where the device has tables, and so is a little off."""
    noise, smoothing = np.zeros(40, np.int64), np.tile([409, 983], 20)
    rows = []
    for level in micro_bands(sound):
        noise = ((level << 10) * smoothing + noise * (16384 - smoothing)) >> 14
        clean = np.maximum((level << 10) - noise >> 10, level * 819 >> 14)
        snr = clean * np.rint(2**21 * (noise / 128 + 80) ** -0.95).astype(np.int64) >> 6
        shrunk = np.where(snr < 8192, snr * snr >> 20, (snr >> 6) - 64)
        rows.append(np.rint(64 * np.log(np.maximum(8 * shrunk, 1))) / 25.6)
    return np.array(rows)


def load(path: Path, shape: list[int] | None = None) -> Callable[[np.ndarray], np.ndarray]:
    """Returns a function from a model's real input to its real output."""
    # The default delegate cannot take another shape than the file's.
    ops = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES if shape else OpResolverType.AUTO
    interpreter = Interpreter(model_path=str(path), experimental_op_resolver_type=ops)
    if shape:
        interpreter.resize_tensor_input(interpreter.get_input_details()[0]["index"], shape)
    interpreter.allocate_tensors()
    source, result = interpreter.get_input_details()[0], interpreter.get_output_details()[0]

    def run(x: np.ndarray) -> np.ndarray:
        scale, zero = source["quantization"]
        if scale:
            ends = np.iinfo(source["dtype"])
            x = np.clip(np.rint(x / scale) + zero, ends.min, ends.max)
        interpreter.set_tensor(source["index"], x.astype(source["dtype"]).reshape(source["shape"]))
        interpreter.invoke()
        scale, zero = result["quantization"]
        stored = interpreter.get_tensor(result["index"]).astype(np.float32).ravel()
        return np.asarray((stored - zero) * (scale or 1))

    return run


def listener(model: Path, folder: Path) -> Callable[[np.ndarray], np.ndarray]:
    """Returns a function from sound to a wake model's highest score, at steps of 80 ms."""
    wake, embed = load(model), load(folder / "embedding_model.tflite")
    mel = load(folder / "melspectrogram.tflite", [1, 1760])

    def listen(sound: np.ndarray) -> np.ndarray:
        room = np.random.default_rng(0).integers(-3, 4, len(sound) + 3 * RATE)
        chunks = sliding_window_view(np.pad(sound, (2 * RATE, RATE)) + room, 1760)[::1280]
        mels = np.concatenate([mel(chunk) for chunk in chunks]).reshape(-1, 32) / 10 + 2
        embeddings = np.array([embed(mels[i : i + 76]) for i in range(0, len(mels) - 75, 8)])
        return np.asarray(
            np.max([wake(embeddings[i : i + 16]) for i in range(len(embeddings) - 15)], axis=0)
        )

    return listen


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("frontend", help="mlperf, micro_speech or openwakeword:DIR")
    parser.add_argument("data", type=Path, help="a folder of WAV files")
    args = parser.parse_args()

    name, _, folder = args.frontend.partition(":")
    if name == "openwakeword":
        stages = [listener(args.model, Path(folder))]
    else:
        stages = [{"mlperf": mlperf, "micro_speech": micro_speech}[name], load(args.model)]
    scores = {}
    for path in sorted(args.data.rglob("*.wav")):
        values = read(path)
        for stage in stages:
            values = stage(values)
        scores[path.relative_to(args.data).as_posix()] = values.tolist()
    print(json.dumps(scores))


if __name__ == "__main__":
    main()

"""Separate two interleaved half circles, and draw the boundary in two_moons.png."""

import matplotlib.pyplot as plt
import numpy as np

import nunn

rng = np.random.default_rng(1)
y = rng.permutation(1000) % 2
angle = rng.uniform(0, np.pi, 1000)
X = np.column_stack([np.cos(angle), np.sin(angle)])
X[y == 1] = [1, 0.5] - X[y == 1]
X += rng.normal(0, 0.15, X.shape)

train, test = slice(800), slice(800, None)
X = (X - X[train].mean(axis=0)) / X[train].std(axis=0)

model = nunn.NeuralNetwork([2, 32, 16, 2], seed=1)
history = model.fit(
    X[train], y[train], epochs=1500, learning_rate=0.2, test=(X[test], y[test]), verbose=True
)
print(f"train {model.score(X[train], y[train]):.2%}, test {model.score(X[test], y[test]):.2%}")

figure, (plane, *curves) = plt.subplots(1, 3, figsize=(12, 3.8), layout="constrained")
grid = np.meshgrid(np.linspace(-2.5, 2.5, 200), np.linspace(-2.5, 2.5, 200))
probability = model.predict_proba(np.stack(grid, axis=-1).reshape(-1, 2))[:, 1].reshape(200, 200)
plane.contourf(*grid, probability, levels=20, cmap="coolwarm", alpha=0.3)
plane.contour(*grid, probability, levels=[0.5], colors="black")
plane.scatter(*X.T, c=y, s=6, cmap="coolwarm")
plane.set(title="Decision boundary")
for axes, metric in zip(curves, ["loss", "accuracy"], strict=True):
    axes.plot(history["epoch"], history[metric], label="train")
    axes.plot(history["epoch"], history[f"test_{metric}"], label="test")
    axes.set(title=metric.capitalize(), xlabel="epoch", xscale="log")
    axes.legend()
figure.savefig("two_moons.png")

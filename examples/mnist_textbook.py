"""Classify digits with 30 steps of full-batch descent, and draw the result in mnist_textbook.png.

Usage: python mnist_textbook.py [MNIST_DIRECTORY]
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

import nunn

data = nunn.load_dataset(*sys.argv[1:2])
print(data.description)
pixels, y = data.train.inputs[:5000], data.train.labels[:5000]
test_pixels, test_y = data.test.inputs[:1000], data.test.labels[:1000]
mean, std = pixels.mean(axis=0), pixels.std()
X, test_X = (pixels - mean) / std, (test_pixels - mean) / std

model = nunn.NeuralNetwork([784, 128, 64, 10], seed=1)
history = model.fit(X, y, epochs=30, learning_rate=0.5, test=(test_X, test_y), verbose=5)
print(f"train {model.score(X, y):.2%}, test {model.score(test_X, test_y):.2%}")

figure = plt.figure(figsize=(11, 3.8), layout="constrained")
left, right = figure.subfigures(1, 2)
curves = left.subplots()
curves.plot(history["epoch"], history["accuracy"], label="train")
curves.plot(history["epoch"], history["test_accuracy"], label="test")
curves.set(title="Accuracy", xlabel="epoch")
curves.legend()
right.suptitle("The first test mistakes: true → predicted")
predicted = model.predict(test_X)
error_rows = np.flatnonzero(predicted != test_y)
for axes, row in zip(right.subplots(3, 6).flat, error_rows, strict=False):
    axes.imshow(test_pixels[row].reshape(28, 28), cmap="gray_r")
    axes.set(title=f"{test_y[row]} → {predicted[row]}", xticks=[], yticks=[])
figure.savefig("mnist_textbook.png")

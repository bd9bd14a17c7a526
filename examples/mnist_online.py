"""Learn digits one at a time from weights in ±1, then from He weights. Draws mnist_online.png.

Usage: python mnist_online.py [MNIST_DIRECTORY]
"""

import sys

import matplotlib.pyplot as plt

import nunn

data = nunn.load_dataset(*sys.argv[1:2])
print(data.description)

figure, axes = plt.subplots(figsize=(7, 3.8), layout="constrained")
for neuron_count, line_style in [(128, "o-"), (16, "s--")]:
    for init, color in [("uniform", "C1"), ("he", "C0")]:
        model = nunn.Mlp(
            [784, neuron_count, neuron_count, 10],
            activation="relu",
            output_activation="softmax",
            cost="cross_entropy",
            momentum=0,
            init=init,
            seed=1,
        )
        history = model.fit(data.train, epochs=5, learning_rate=0.01, test=data.test)
        name, accuracy = f"{neuron_count} neurons, {init}", history["test_accuracy"]
        print(f"{name:>20}: test {accuracy[-1]:.2%}, MSE {history['test_mse'][-1]:.4f}")
        axes.plot(history["epoch"], accuracy, line_style, color=color, label=name)

axes.set(title="Test accuracy by initial weights", xlabel="epoch", xticks=range(1, 6))
figure.legend(loc="outside right center")
figure.savefig("mnist_online.png")

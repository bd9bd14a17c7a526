"""Learn XOR one sample at a time, and inspect every neuron."""

import nunn

TRUTH_TABLE = {(0, 0): 0, (0, 1): 1, (1, 0): 1, (1, 1): 0}


def print_neurons(model: nunn.Mlp) -> None:
    for name, layer in zip(["hidden", "output"], model.layers, strict=True):
        for index, neuron in enumerate(layer):
            weights = " ".join(f"{weight:+.3f}" for weight in neuron.weights)
            print(
                f"  {name} {index}: weights {weights}  bias {neuron.bias:+.3f}  "
                f"output {neuron.output:.3f}  error {neuron.error:+.4f}"
            )


model = nunn.Mlp([2, 2, 1], learning_rate=0.4, momentum=0.9, init="nunn", seed=1)

print("The first step, on 0 XOR 1:")
model.feed_forward([0, 1])
model.back_propagate(1)
print_neurons(model)
model.update()

for _ in range(1000):
    cost = sum(model.step(inputs, label) for inputs, label in TRUTH_TABLE.items()) / 4
print(f"The last step of 1,000 epochs, on 1 XOR 1, at a mean cost of {cost:.4f}:")
print_neurons(model)

for inputs in TRUTH_TABLE:
    [output] = model.feed_forward(inputs)
    hidden = ", ".join(f"{neuron.output:.2f}" for neuron in model.layers[0])
    print(f"{inputs} -> hidden ({hidden}) -> {output:.2f} -> {model.predict(inputs)}")

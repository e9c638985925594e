"""A network with one hidden layer, made of nothing but tensors, that tells three spirals apart."""

import math

import ranvier as rv


def spirals(count):
    labels = rv.arange(count) % 3
    radius = 0.1 + 0.9 * rv.rand(count)
    angle = 2 * math.pi * labels / 3 + 4 * radius + 0.2 * rv.randn(count)
    return rv.stack([radius * rv.cos(angle), radius * rv.sin(angle)], dim=1), labels


def scores(points):
    return rv.tanh(points @ w1 + b1) @ w2 + b2


rv.manual_seed(0)
points, labels = spirals(300)
w1, b1 = rv.randn(2, 32, requires_grad=True), rv.zeros(32, requires_grad=True)
w2, b2 = (rv.randn(32, 3) / math.sqrt(32)).requires_grad_(), rv.zeros(3, requires_grad=True)

for step in range(1000):
    counts = scores(points).exp()
    probabilities = counts / counts.sum(1, keepdim=True)
    loss = -probabilities[range(len(labels)), labels].log().mean()
    loss.backward()
    with rv.no_grad():
        for parameter in (w1, b1, w2, b2):
            parameter -= 0.5 * parameter.grad
            parameter.grad.zero_()
    if step % 200 == 0:
        print(f"step {step}: loss {loss.item():.3f}")

points, labels = spirals(600)
_, predicted = rv.max(scores(points), 1)
accuracy = (predicted == labels).float().mean().item()
print(f"test accuracy {accuracy:.1%}")

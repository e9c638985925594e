"""The classic systems of the field, one a file. Each has a `Settings` dataclass and a `run(settings)` function."""

# Described here, so that listing them imports none.
SYSTEMS = {
    "lenet5": "LeNet-5 (1998), the convolutional network that reads handwritten digits.",
    "zipcode": "The zip-code network (1989), the first convolutional network trained by backpropagation.",
    "mlp": "A multilayer perceptron that reads handwritten digits.",
    "alexnet": "AlexNet (2012), in full on a folder of images or reduced for CIFAR-10.",
    "resnet": "ResNet (2015) on CIFAR-10, and the plain network without its shortcuts.",
    "autoencoder": "A convolutional autoencoder that removes noise from images.",
    "gan": "A generative adversarial network (DCGAN) that draws digits.",
    "nettalk": "NETtalk (1987), which learns to pronounce English.",
    "lstm": "A language model that writes text one character at a time.",
    "alvinn": "ALVINN (1989), which learns to steer a car from a camera.",
    "dqn": "DQN (2013), which learns Breakout from the screen, or any Gymnasium task with a few actions.",
    "alphago-zero": "AlphaGo Zero (2017), which learns Go or Connect Four by playing itself.",
}

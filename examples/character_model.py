"""An LSTM that predicts the next character of made-up sentences, which end with the animal that they began with."""

import random

import ranvier as rv
import ranvier.nn.functional as F
from ranvier import nn, optim

ANIMALS, VERBS = ["cat", "dog", "hen", "fox"], ["sees", "hears", "likes"]
BATCH, LENGTH = 32, 32


class CharacterModel(nn.Module):
    def __init__(self, characters):
        super().__init__()
        self.embedding = nn.Embedding(characters, 16)
        self.lstm = nn.LSTM(16, 48, batch_first=True)
        self.scores = nn.Linear(48, characters)

    def forward(self, codes, state=None):
        outputs, state = self.lstm(self.embedding(codes), state)
        return self.scores(outputs), state


def encode(text):
    return rv.tensor([alphabet.index(character) for character in text], dtype=rv.long)


def loss_on(codes):
    starts = rv.randint(len(codes) - LENGTH, (BATCH,))
    windows = rv.stack([codes[start : start + LENGTH + 1] for start in starts])
    scores, _ = model(windows[:, :-1])
    return F.cross_entropy(scores.reshape(-1, len(alphabet)), windows[:, 1:].reshape(-1))


@rv.no_grad()
def continued(prompt, count, temperature=0.5):
    codes, state = encode(prompt).unsqueeze(0), None
    for _ in range(count):
        scores, state = model(codes, state)
        codes = rv.multinomial(F.softmax(scores[:, -1] / temperature, dim=-1), 1)
        prompt += alphabet[codes.item()]
    return prompt


random.seed(0)
rv.manual_seed(0)
text = "".join(f"{animal} {random.choice(VERBS)} {animal}. " for animal in random.choices(ANIMALS, k=1000))
alphabet = sorted(set(text))
train_codes, test_codes = encode(text[:-2000]), encode(text[-2000:])

model = CharacterModel(len(alphabet))
optimizer = optim.AdamW(model.parameters(), lr=0.02)
for step in range(300):
    optimizer.zero_grad()
    loss = loss_on(train_codes)
    loss.backward()
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    if step % 50 == 0:
        print(f"step {step}: loss {loss.item():.3f}")

test_loss = loss_on(test_codes).item()
print(f"test loss {test_loss:.3f}")
print(continued("hen ", 100))

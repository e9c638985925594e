"""The table of operations: expressions that mean the same with `T` as Ranvier or as PyTorch.

The names that they use are made by `inputs`. A, B and C are sizes.
"""

import numpy as np

FAMILIES = {
    "arithmetic": """
        x + y; x - row; col * x; x / p; 2 - x; 3 / p; x + 1; -x; +x; x.abs(); x.add(y, alpha=3); x.sub(y, alpha=0.5)
        x ** 2; x ** 3; x ** 4; p ** 0.5; p ** -1; p ** y; 2 ** x; x ** 0; x % 0.75; x % p; T.fmod(x, p)
        x.detach() // p.detach(); T.div(x, p, rounding_mode="trunc").detach(); x * scalar; scalar / p; T.maximum(x, y)
        T.minimum(x, row); T.max(ties, ties.flip(0)); T.min(ties, ties.flip(1)); x.clamp(-0.5, 0.5); ties.clamp(min=1)
        x.clamp(max=y); x.clamp_min(0); x.clip(0.5, -0.5); x.clamp_max(0.1); T.lerp(x, y, 0.3); T.lerp(x, y, u)
        T.addcmul(x, y, p, value=2); T.addcdiv(x, y, p, value=-1); x.square(); p.reciprocal(); p.rsqrt(); x.clone()
        x.float().double().to(x.dtype).detach()
        i.float() // 0.1; i.float() % 0.1; (k.float() + 2**24) % 3; x.new_tensor(7) % p
        T.fmod(i.float() * 1e9, 7); x.fmod(-float("inf")); p % float("inf"); (x % float("inf")).isinf(); i.fmod(-2)
    """,
    "functions": """
        p.sqrt(); x.exp(); x.expm1(); p.log(); p.log1p(); p.log2(); p.log10(); x.sin(); x.cos(); u.tan(); x.erf()
        x.tanh(); x.sigmoid(); x.relu(); ties.relu(); x.sinh(); x.cosh(); u.atanh(); u.logit(); T.logaddexp(x, y)
        x.floor(); x.ceil(); x.round(); (ties / 2).round(); x.round(decimals=1); x.trunc(); x.sign().detach()
        x.atan(); (u - 0.5).asin(); T.acos(u); T.atan2(x, row); i.atan(); T.logspace(-2, 1, C); T.dist(x, y)
    """,
    "comparisons": """
        x < y; ties <= 1; 0 > x; ties >= ties.flip(0); ties == 1; i != 0; i < 0.5; T.isclose(x, x + 1e-4 * y, atol=1e-4)
        mask & (x > 0); mask | (x > 0); mask ^ (x > 0); ~mask; T.logical_and(i, x); T.logical_or(i, mask)
        T.logical_xor(i, mask); T.logical_not(i); odd.isnan(); odd.isinf(); odd.isfinite(); odd.nan_to_num(1, 2, 3)
        odd.relu(); odd.clamp(-1, 1); odd.amax(2); odd.argmax(2); odd.argmin(1); T.maximum(odd, x.detach())
        T.where(mask, x, y); T.where(mask, x, 0); T.where(x > 0, 1.0, -1.0); x.where(mask, row); x.masked_fill(mask, 2)
        x.masked_fill(mask[0], scalar); i.masked_fill(mask, 7)
    """,
    "integers": """
        i + k; i * 3; i - True * 1; i / 2; i // 3; i // -2; i % 3; i % -4; i // (k + 1); i ** 2; i.abs(); -i; i.sign()
        T.div(i, 2, rounding_mode="trunc"); i.fmod(3); i & 6; i | k; i ^ 5; ~i; k >> 1; i.clamp(-1, 2); i.clamp(min=0.5)
        i.float(); i.bool(); (3 * x).long(); mask.int(); i.int() + k; i * x; mask * x; mask + mask; mask + 1; i * 0.5
        k.byte() * 200 + 100; k.byte() - 3; k.byte() + i.char(); k.byte() == -100; i.short() * i.int()
        i.int() + i[0, 0, 0]; x.float() * scalar.double(); i + scalar; k.sqrt(); i.sum(1); mask.sum(); i.amax(0)
        i.min(); i.argmin(2)
    """,
    "reductions": """
        x.sum(); x.sum(1); x.sum((0, 2), keepdim=True); x.sum(axis=-1, keepdims=True); scalar.sum(); x.mean(); x.mean(0)
        x.mean((1, 2)); x.sum_to_size(B, 1); x.max(); ties.max(); ties.min(); x.max(1); x.min(-1, True); ties.max(2)
        ties.min(0); ties.amax((0, 1)); ties.amin(2); x.argmax(); ties.argmax(1); ties.argmin(-1, keepdim=True)
        mask.any(); mask.all(1); mask.any(2, keepdim=True); i.count_nonzero(); i.count_nonzero(1); x.prod(2)
        ties.prod(1, keepdim=True); v.prod(); i.prod(0); x.cumsum(1); i.cumsum(-1); mask.cumsum(0); ties.cumprod(2)
    """,
    "statistics": """
        x.var(); x.var(1); x.var(False); x.var((0, 2), unbiased=False, keepdim=True); x.std(2, correction=0); x.std()
        T.var_mean(x, 1); T.std_mean(x, 2, keepdim=True); x.norm(); x.norm(1); x.norm(dim=1); x.norm(3, 2, True)
        x.norm(T.inf, -1); ties.norm(0).detach(); (x * 0).norm(); (x * 0).std(); T.linalg.norm(m)
        T.linalg.norm(x, 1, 2); T.linalg.vector_norm(x, dim=(0, 1)); T.cdist(m, n.T); x.softmax(1); x.softmax(-1)
        x.log_softmax(0); x.logsumexp(2); x.logsumexp((0, 1), True); x.masked_fill(T.arange(C) > 0, -T.inf).softmax(2)
    """,
    "shapes": """
        x.reshape(-1); x.view(A * B, -1); x.permute(2, 0, 1).reshape(C, -1); x.transpose(0, -1); m.t(); m.T; x.mT
        x.movedim(0, 2); x.movedim((0, 1), (2, 0)); x.flatten(1); x.flatten(0, 1).unflatten(0, (B, A)); scalar.flatten()
        x.unsqueeze(-1); col.squeeze(); col.squeeze(0); col.expand(A, -1, C); row.expand_as(x); x.flatten().view_as(y)
        x.transpose(0, 1).contiguous().view(-1); x.narrow(2, 1, C - 1); x.unfold(2, 2, 1); x.unfold(1, 2, 2)
        x.flip(0, 2); T.flip(x, dims=[1]); T.broadcast_tensors(row, col); T.meshgrid(v, row, indexing="ij")
        T.meshgrid(v, row, indexing="xy")
    """,
    "pieces": """
        T.cat([x, y, x], 1); T.cat((x, i), dim=-1); T.cat([T.zeros(0), m]); T.stack([x, y], 2)
        T.stack([scalar, scalar]); T.hstack([m, m]); T.hstack([v, row]); T.vstack([v, m]); x.split(2, 2)
        x.split([1, B - 1], 1); x.split(1, 1)[-1]; x.chunk(2); x.chunk(3, -1); m.unbind(1); tuple(m); x.repeat(2, 1, 3)
        v.repeat(2, 2); m.tile(2); T.tile(v, (2, 1, 2)); x.repeat_interleave(2, 1); m.repeat_interleave(3); x.roll(1, 2)
        x.roll((-1, 4), (0, 1)); m.roll(3); x.tril(); x.triu(1); mask.tril(-1); m.diag(); v.diag(); v.diag(-2)
        x.diagonal(1, 2, 0); m.diagonal(-1); m.trace()
    """,
    "padding": """
        pad(x, (1, 2)); pad(x, (0, 1, 2, 0, 1, 1), value=0.25); pad(x, (-1, 2, 1, -1)); pad(x, (-1, 0)); pad(i, (1, 1))
        pad(x, (1, 1, 0, 1), "reflect"); pad(x, (3, 0, 1, 2), "replicate"); pad(x, (2, 1), "circular")
    """,
    "indexing": """
        x[0]; x[-1, 1]; x[:, 1:]; x[..., ::2]; x[None, :, -1, None]; x[1:0]; x[rows]; x[rows - A]; x[:, [0, 1, 0]]
        x[rows[0]]; x[rows, :, rows % C]; x[rows, rows % B]; x[0, :, k[0]]; x[rows[:, None], :, k[0, 0]]
        x[:, rows[0] % B, k[0]]; x[rows[0], :, rows[1] % C]; x[range(A), 0]; x[[rows[0], rows[1]], :]; x.select(1, -1)
        x.take(k); x.index_select(0, rows); x.index_select(2, k[0, 0]); x.gather(2, k); x.gather(2, k[:1, :1])
        m.gather(0, rows[:, None]); one_hot(k, C); x[[True] + [False] * (A - 1)]; x[np.arange(A) > 0]; x[np.int64(1)]
        x[np.array([1, 0]), 1:]
    """,
    "writing": """
        x.scatter(2, k[..., :1], y[..., :1]); x.scatter(2, k[..., :1], y.detach()); x.scatter(2, k, 1.5)
        x.scatter_add(2, k, y); x.index_fill(0, rows, 2); x.index_add(0, rows, y[rows], alpha=2); put(x, 0, y[1])
        put(x, s[:, 1:], 3); put(x, s[..., ::2], col); put(x, mask, 0); put(x, mask, scalar); put(x, mask[:, :, 0], row)
        put(x, rows, row); put(x, rows[0], y[0]); put(x, s[:, :, [1, 0]], y[..., :2]); put(x, s[rows, :, rows % C], 0)
        put(i, 0, 2.7); put(x.detach(), s[1, 1:], y[0, 1:]); x.clone().add_(y).mul_(3); x.clone().div_(p).clamp_(-1, 1)
        x.clone().copy_(row); x.clone().zero_(); x.clone().lerp_(y, 0.1).addcmul_(y, y, value=2).addcdiv_(y, p)
        x.clone().masked_fill_(mask, 0).relu_(); T.zeros_like(x).scatter_(2, k[..., :1], 1); x.clone().unsqueeze_(1)
        m.clone().t_(); (m * 1).fill_diagonal_(3)
    """,
    "ordering": """
        x.sort(); x.sort(1, descending=True); ties.sort(dim=2, stable=True)
        ties.sort(dim=0, descending=True, stable=True); x.argsort(0); x.topk(2); x.topk(1, 0)
        x.topk(2, 1, largest=False); x.median(); x.median(1); odd.median(); odd.sort(dim=2, descending=True).values
        T.searchsorted(v.sort().values, x); T.searchsorted(i.sort().values, k, right=True)
    """,
    "products": """
        m @ n; x @ n.T; v @ n; m @ v; v @ v; x @ y.mT; m @ x; x[:, None] @ y.mT; row @ x.mT; T.mm(m, n); T.bmm(x, y.mT)
        T.dot(v, v); T.mv(m, v); T.outer(v, row); T.addmm(row, m, n, beta=2, alpha=3); i[0] @ k[0].T; m[:, :0] @ n[:0]
    """,
    "matrices": """
        T.linalg.solve(n @ n.T + 30 * T.eye(B, dtype=n.dtype), n); T.linalg.solve(T.diag_embed(p[0]), y[0])
        T.inverse(T.diag_embed(p[0]) + row / 99); (m @ m.T / B + T.eye(A, dtype=m.dtype)).det()
        T.linalg.cholesky(x @ x.mT / C + T.eye(B, dtype=x.dtype))
        x.ravel(); T.column_stack([v, n]); x.rot90(); T.rot90(x, -1, (1, 2)); x.diff(); T.diff(x, 2, 1)
        T.isin(i, k[0, 0]); x.quantile(0.3); x.quantile(u[0, 0].detach(), 1, True); x.quantile(1.0, keepdim=True)
        x.clone().add_(2, y); x.clone().addcmul_(2, y, p); T.mul(i, k, out=T.zeros(A, B, C))
    """,
    "einsum": """
        T.einsum("ij,jk->ik", m, n); T.einsum("ij,jk", m, n); T.einsum("abc,adc->abd", x, y); T.einsum("abc->ca", x)
        T.einsum("ii", m @ m.T); T.einsum("aii->ai", x @ y.mT); T.einsum("i,j->ji", v, row); T.einsum("abc,abc->", x, y)
        T.einsum("...c,...c->...", x, n); T.einsum("a...,ab->b...", x, m); T.einsum("ab,bc,c->a", [m, n, row])
        T.einsum("abc,bc->ab", x, col); T.einsum(",b->b", scalar, v); T.einsum("ba", m)
        T.einsum("abc,b->a", i, k[0, :, 0])
    """,
    "creation": """
        T.zeros(A, B); T.ones((A, np.int64(B)), dtype=T.long); T.zeros(size=(2,)); T.full((A,), 3); T.full([2, C], 0.5)
        T.full((2,), True); T.zeros_like(i); T.ones_like(x, dtype=T.bool); T.full_like(x, 2); x.new_ones(2)
        i.new_full((2,), 2.5); x.new_tensor([1, 2]); x.new(2, 3).zero_(); T.arange(C); T.arange(2, 11, 3)
        T.arange(1, -1, -0.25); T.arange(B, dtype=T.float); T.linspace(-1, 2, C); T.linspace(3, 4, 1); T.eye(B)
        T.eye(A, C, dtype=T.double); T.tensor([[1, 2.5]]); T.tensor(3)
        T.tensor([x.detach().sum(), scalar.detach(), 1.0]); T.tensor([[i[0, 0, 0]], [2]])
        T.tensor([np.float64(1), 2.0]); T.tensor([]); T.as_tensor(np.arange(3.0)); T.as_tensor([1, 2], dtype=T.float)
        T.FloatTensor([1, 2]); T.LongTensor([[1]]); T.Tensor(x.shape).zero_(); T.Tensor([1, 2]); T.Tensor((1, 2))
        i.type(T.FloatTensor); i.type_as(x); i.to("cpu", T.double)
        T.tensor([v.detach()[:1], v.detach()[-1:]]); T.LongTensor([k[:1, :1, :1], 3]); x.new_zeros(size=(1, 2))
        i.type("torch.FloatTensor")
    """,
    "empty": """
        x[:0] + row; x[:0].exp(); x[:0].sum(); x[:, :0].sum(1); x[:0].mean(); x[:0].amax(1); x[:0].softmax(0)
        x[:0].prod(0); x[rows[:0]]; x[:0][rows[:0]]; T.cat([x[:0], y]); x[:0] @ n.T; x[:0].flatten(1); x[:0].split(2)
        mask[:0].all(); pad(x[:0], (1, 1))
    """,
    "by value": """
        x.detach().histogram(5); T.histogram(x.detach(), density=True).hist; x.detach().histc(4, -1, 1)
        T.linalg.svd(n.detach()).S; T.linalg.eigh((m @ m.T).detach()).eigenvalues; T.linalg.pinv(n.detach())
        T.linalg.lstsq(n.detach(), v.detach()).solution
        x[mask]; x[:, mask[0]]; x[mask[:, :, 0], 1]; x.masked_select(mask[0]); put(x, mask, y[mask])
        put(x, s[:, mask[0]], 0); i.nonzero(); i.nonzero(as_tuple=True); T.where(mask); i.unique(); one_hot(k)
        i.unique(return_inverse=True, return_counts=True); k[0].unique(dim=1, return_inverse=True)
        k.flatten().bincount(minlength=40); k.flatten().bincount(u.detach().flatten()); x.repeat_interleave(k[0, 0], 2)
        T.arange(k.max() + 1); T.zeros(k.max() + 1)
    """,
}
# The shapes of these results depend on values, so a compiled function must refuse them.
EAGER_ONLY = "by value"
OPERATIONS = {
    family: [expression.strip() for line in text.strip().splitlines() for expression in line.split(";")]
    for family, text in FAMILIES.items()
}

ERRORS = {
    "x + v.repeat(9)": (RuntimeError, "cannot be broadcast"),
    "x @ T.ones(C + 1, 2)": (RuntimeError, "cannot be multiplied"),
    "T.inverse(T.zeros(2, 2)) + x.sum()": (ValueError, "Singular"),
    "T.inverse(v)": (RuntimeError, "square"),
    "x.quantile(2)": (ValueError, "from 0 to 1"),
    "T.mm(x, n.T)": (RuntimeError, "two matrices"),
    "T.bmm(x, y.mT[:1])": (RuntimeError, "batches of matrices"),
    "T.outer(m, v)": (RuntimeError, "two vectors"),
    "x.view(A + 1, B, C)": (RuntimeError, "cannot be arranged"),
    "x.reshape(-1, -1)": (RuntimeError, "cannot be arranged"),
    "x.permute(0, 0, 1)": (RuntimeError, "each dimension"),
    "x.t()": (RuntimeError, "for a matrix"),
    "x.expand(A + 1, B, C)": (RuntimeError, "cannot be stretched"),
    "T.zeros(-1, 2)": (RuntimeError, "negative"),
    "x.flatten(2, 1)": (ValueError, "no later than"),
    "x.sum(3)": (IndexError, "dim=3 does not exist"),
    "x.sum((1, -2))": (ValueError, "twice"),
    "x.sum_to_size(C + 1)": (RuntimeError, "does not broadcast"),
    "x[:0].max()": (RuntimeError, "no elements"),
    "i.mean()": (TypeError, "float"),
    "i.norm()": (TypeError, "float"),
    "T.cat([x, m])": (RuntimeError, "must agree"),
    "T.cat([])": (ValueError, "at least one"),
    "T.stack([x, x[1:]])": (RuntimeError, "one shape"),
    "x.split([1, A])": (RuntimeError, "cannot be split"),
    "x.split(0)": (RuntimeError, "cannot be split"),
    "x.chunk(0)": (ValueError, "at least 1"),
    "x.narrow(0, 1, A)": (IndexError, "do not fit"),
    "x.repeat(2)": (RuntimeError, "for each dimension"),
    "x.roll((1, 2), 0)": (ValueError, "one shift"),
    "v.tril()": (RuntimeError, "needs a matrix"),
    "pad(x, (1,))": (RuntimeError, "two amounts"),
    "pad(x, (C, 0), 'reflect')": (RuntimeError, "reflect border"),
    "pad(x, (1, 1), 'mirror')": (ValueError, "mode must be"),
    "x[A]": (IndexError, "out of range"),
    "x[0, 0, 0, 0]": (IndexError, "Too many"),
    "x[rows + A]": (IndexError, "out of range"),
    "x[rows[0] - 2 * A]": (IndexError, "out of range"),
    "x[:0][rows]": (IndexError, "out of range"),
    "x[v]": (IndexError, "must be integers"),
    "x.gather(2, k - C)": (IndexError, "out of range"),
    "x.gather(2, k[0])": (RuntimeError, "as many dimensions"),
    "x.scatter(2, k + C, y)": (IndexError, "out of range"),
    "x.scatter(2, k, y[:1])": (RuntimeError, "source as large"),
    "x.index_select(0, k)": (RuntimeError, "must be a vector"),
    "one_hot(k + C, C)": (IndexError, "Class"),
    "put(x, 0, v.repeat(9))": (RuntimeError, "cannot be stretched"),
    "put(x, mask[1:], 0)": (IndexError, "does not fit"),
    "x.topk(C + 1)": (RuntimeError, "cannot take"),
    "T.where(i, x, y)": (TypeError, "boolean condition"),
    "x & y": (TypeError, "does not apply"),
    "mask - mask": (TypeError, "does not apply"),
    "i // (k * 0)": (ZeroDivisionError, "divided by zero"),
    "i % 0": (ZeroDivisionError, "divided by zero"),
    "x.clamp()": (ValueError, "min, max or both"),
    "x.add_(1)": (RuntimeError, "changed in place"),
    "x[0].mul_(2)": (RuntimeError, "changed in place"),
    "i.clone().add_(0.5)": (TypeError, "in place"),
    "row.clone().add_(x)": (RuntimeError, "in place"),
    "row.clone().expand(2, C).add_(1)": (RuntimeError, "read-only"),
    "x.backward()": (RuntimeError, "one number"),
    "i.sum().backward()": (RuntimeError, "requires_grad"),
    "i.requires_grad_()": (RuntimeError, "Only float"),
    "T.einsum('ab,ab->c', m, m)": (ValueError, "after the arrow"),
    "T.einsum('ab,bc', m)": (ValueError, "not an equation"),
    "T.einsum('ab,ab', m, m.repeat(1, 2))": (RuntimeError, "both size"),
    "T.einsum('ab', x)": (RuntimeError, "do not match"),
    "T.arange(0, 3, 0)": (ValueError, "step"),
    "T.randint(3, 3, (1,))": (ValueError, "low < high"),
    "T.rand(2, dtype=T.long)": (TypeError, "randint"),
    "T.bernoulli(u + 1)": (ValueError, "from 0 to 1"),
    "T.normal(x, -p)": (ValueError, "cannot be negative"),
    "T.multinomial(-p[0], 1)": (ValueError, "not negative"),
    "T.multinomial(p[0] * 0, 1)": (ValueError, "above zero"),
    "x.to('cuda')": (RuntimeError, "finds none"),
    "x.cuda()": (RuntimeError, "finds none"),
    "T.zeros(2, device=T.device('cuda:0'))": (RuntimeError, "finds none"),
    "T.zeros(2, colour=1)": (TypeError, "colour"),
    "T.tensor(['a'])": (TypeError, "cannot hold"),
    "T.from_numpy([1])": (TypeError, "NumPy array"),
}


def inputs(seed, dtype):
    """Seeded arrays by name. Most sizes fill no vector or tile, and the last can exceed one."""
    rng = np.random.default_rng(seed)
    shape = a, b, c = int(rng.integers(2, 6)), int(rng.integers(2, 10)), int(rng.choice([3, 7, 16, 17, 35]))
    sizes = {"x": shape, "y": shape, "row": c, "col": (b, 1), "m": (a, b), "n": (b, c), "v": b, "scalar": ()}
    floats = {name: rng.normal(size=size) for name, size in sizes.items()}
    floats |= {"p": rng.uniform(0.5, 2, shape), "u": rng.uniform(0.1, 0.9, shape), "ties": rng.integers(-1, 3, shape)}
    floats["odd"] = rng.choice([np.nan, np.inf, -np.inf, 0.25, -3.0, 7.0], shape, p=[0.1, 0.1, 0.1, 0.3, 0.2, 0.2])
    whole = {"i": rng.integers(-5, 6, shape), "k": rng.integers(0, c, shape), "rows": rng.integers(0, a, 6)}
    return {name: np.asarray(x, dtype) for name, x in floats.items()} | whole | {"mask": rng.random(shape) < 0.5}


def tensors(library, arrays):
    return {name: library.tensor(x, requires_grad=x.dtype.kind == "f" and name != "odd") for name, x in arrays.items()}


def _put(tensor, key, value):
    result = tensor.clone()
    result[key] = value
    return result


def evaluate(library, expression, named):
    """The results of an expression, as a list."""
    functional = library.nn.functional
    helpers = {"T": library, "np": np, "s": np.s_, "put": _put, "pad": functional.pad, "one_hot": functional.one_hot}
    result = eval(expression, helpers | dict(zip("ABC", named["x"].shape)) | named)
    return list(result) if isinstance(result, tuple) else [result]


def gradients(library, expression, results, named, create_graph=False):
    """The gradient of an uneven sum of the results, for each input that the expression names."""
    wanted = [named[name] for name in compile(expression, "", "eval").co_names if name in named]
    wanted, tracked = [x for x in wanted if x.requires_grad], [x for x in results if x.requires_grad]
    if not tracked:
        return []
    weights = [library.tensor(np.cos(np.arange(x.numel())).reshape(x.shape), dtype=x.dtype) for x in tracked]
    found = library.autograd.grad(tracked, wanted, weights, create_graph=create_graph, allow_unused=True)
    return [library.zeros_like(x) if g is None else g for x, g in zip(wanted, found)]

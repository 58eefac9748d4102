"""The models' equations, written as plainly as possible, to check the engine against."""

from collections import defaultdict

import numpy as np
from scipy.optimize import minimize
from scipy.special import digamma, log_softmax, softmax


def _start(labels, classes):
    by_item = defaultdict(list)
    for m in labels:
        by_item[m.context, m.item].append((m.annotator, classes.index(m.label)))
    votes = {key: np.bincount([n for _, n in said], minlength=len(classes)) for key, said in by_item.items()}
    return by_item, votes


def _counts(by_item, weight, k):
    counts, balance = defaultdict(lambda: np.zeros((k, k))), defaultdict(lambda: np.ones(k))
    for (c, i), said in by_item.items():
        balance[c] += weight[c, i]
        for j, n in said:
            counts[c, j][:, n] += weight[c, i]
    return counts, balance


def _gain(a, n):
    return np.log1p(n / (a + 0.5)) + n / (a * (a + n))


def paper(labels, classes, sweeps):
    """Return q, Eξ and Eφ, using the reflexive fit as published: Eξ = a' / b'."""
    k = len(classes)
    by_item, votes = _start(labels, classes)
    rate = np.where(np.eye(k), 0.2, 0.5)
    q = {key: v / v.sum() for key, v in votes.items()}
    xi, phi = defaultdict(lambda: 1 / rate), defaultdict(lambda: 1 / rate)
    for _ in range(sweeps):
        counts, beta = _counts(by_item, q, k)
        log_x, slope, cost = {}, defaultdict(float), defaultdict(float)
        for (c, j), n in counts.items():
            alpha = xi[c] + phi[j] + 1
            log_x[c, j] = digamma(alpha + n) - digamma((alpha + n).sum(1, keepdims=True))
            for node in (("c", c), ("j", j)):
                slope[node] += digamma(alpha.sum(1, keepdims=True)) - digamma(alpha)
                cost[node] -= log_x[c, j]
        for kind, name in slope:
            means = xi if kind == "c" else phi
            means[name] = (1 + means[name] * slope[kind, name]) / (rate + cost[kind, name])
        for (c, i), said in by_item.items():
            q[c, i] = softmax(digamma(beta[c]) - digamma(beta[c].sum()) + sum(log_x[c, j][:, n] for j, n in said))
    return q, xi, phi


def robust(labels, classes, sweeps, ordered=False):
    """Return the published probabilities of the default model, for annotators who each give several classes."""
    k, eye = len(classes), np.eye(len(classes), dtype=bool)
    by_item, votes = _start(labels, classes)

    near = ~eye * (np.exp(-abs(np.arange(k) - np.arange(k)[:, None]) / (0.2 * (k - 1))) if ordered else 1)
    near = near / near.sum(1, keepdims=True)
    shape = np.where(eye, 8, 8 / (k - 1))

    def matrix(right, wrong):
        return np.where(eye, right, wrong * near)

    def spilled(vote, given):
        part = ordered * 0.3 * min(k / 2 - 1, 1) * min(2 * (1 - ((given / given.sum()) ** 2).sum()), 1)
        return (1 - part) * vote + part * vote @ near

    w = {key: v / v.sum() for key, v in votes.items()}
    xi, phi = defaultdict(lambda: matrix(5, 2)), defaultdict(lambda: np.array([5.0, 2.0]))
    for _ in range(sweeps):
        counts, v = _counts(by_item, w, k)
        x, odds, up, down = {}, {}, defaultdict(float), defaultdict(float)
        for (c, j), n in counts.items():
            alpha = xi[c] + matrix(*phi[j])
            x[c, j] = (alpha + n) / (alpha + n).sum(1, keepdims=True)
            odds[c, j] = (alpha / k + n)[eye].sum() / (alpha / k + n)[~eye].sum()
            u, d = _gain(alpha, n), _gain(alpha.sum(1, keepdims=True), n.sum(1, keepdims=True))
            up["c", c], down["c", c] = up["c", c] + u, down["c", c] + d
            up["j", j] += np.array([u[eye].sum(), (u * near).sum()])
            down["j", j] += d.sum()
        for c in xi:
            xi[c] = (shape + xi[c] * up["c", c]) / (shape / matrix(5, 2) + down["c", c])
        for j in phi:
            phi[j] = (3 + phi[j] * up["j", j]) / (3 / np.array([5, 2]) + down["j", j])
        logit = {}
        for (c, i), said in by_item.items():
            logit[c, i] = 0.8 * np.log(v[c]) + sum(np.log(x[c, j][:, n]) for j, n in said)
            vote = spilled(sum(eye[n] * odds[c, j] for j, n in said), votes[c, i])
            if len(said) == 1:
                vote = v[c] ** 0.8 * np.where(vote > 0, (k - 1) * vote, 1)
            temper = min(7 / len(said), 1) if ordered else 1
            anchor = 0.35 * (min(len(said) / 7, 1) if ordered and len(said) > 1 else 1)
            w[c, i] = (1 - anchor) * softmax(temper * logit[c, i]) + anchor * vote / vote.sum()

    sums, overruled = defaultdict(float), defaultdict(list)
    for (c, i), said in by_item.items():
        n, e = len(said), np.array([eye[given] - np.diag(x[c, j]) for j, given in said])
        e1, e2 = e.sum(0), (e**2).sum(0)
        overruled[c] += [1 - softmax(logit[c, i])[given] for _, given in said]
        sums[c] += (
            np.array([n + 0 * e1, e1, (e1**2 - e2) / max(n - 1, 1), e2]) @ softmax(logit[c, i]) * max(n - 3, 0) / n
        )
    published = {}
    for (c, i), said in by_item.items():
        labels_seen, first, cross, square = sums[c]
        rho = max(
            (cross - first**2 / labels_seen + 1.5) / (square - first**2 / labels_seen + 30),
            0.35 * np.mean(overruled[c]) ** 2,
        )
        n = len(said)
        t, h = 1 / (1 + 4 * rho * n), min(6 * rho * (2 / k) ** 0.5, 1) * (n > 1)
        coin = softmax(t * sum(np.log(np.where(eye, odds[c, j], near)[:, given]) for j, given in said))
        by_vote = spilled((votes[c, i] + 1 / k) / (n + 1), votes[c, i])
        of_pairs = np.array([given.sum() for (context, _), given in counts.items() if context == c])
        overlap = (of_pairs**2).sum() / of_pairs.sum() / sum(context == c for context, _ in by_item)
        g = h * (1 - (overlap**2 * 2 / k) ** 2)
        published[c, i] = (1 - h) * ((1 - g) * softmax(t * logit[c, i]) + g * coin) + h * by_vote
        if ordered and n > 1:
            published[c, i] = softmax(1.35 * np.log(published[c, i]))
    return published


def one_accuracy_step(counts, xi, phi):
    """Step challenge and trust in place, from each pair's right and wrong. Return each pair's odds of being right."""
    odds, up, down = {}, defaultdict(float), defaultdict(float)
    for (c, j), n in counts.items():
        alpha = xi[c] + phi[j]
        odds[c, j] = (alpha + n)[0] / (alpha + n)[1]
        for node in (("c", c), ("j", j)):
            up[node] += _gain(alpha, n)
            down[node] += _gain(alpha.sum(), n.sum())
    for kind, name in up:
        means, shape = (xi, 8) if kind == "c" else (phi, 3)
        means[name] = (shape + means[name] * up[kind, name]) / (shape / np.array([5, 2]) + down[kind, name])
    return odds


def many_classes(labels, sweeps):
    """Return the published probability of each class that an item was given, in the form with one accuracy a pair."""
    by_item, classes = defaultdict(dict), defaultdict(set)
    for m in labels:
        by_item[m.context, m.item][m.annotator] = m.label
        classes[m.context].add(m.label)
    w = {key: {n: list(said.values()).count(n) / len(said) for n in said.values()} for key, said in by_item.items()}
    mean = np.array([5.0, 2.0])
    xi, phi, published = defaultdict(lambda: mean), defaultdict(lambda: mean), {}
    for _ in range(sweeps):
        counts = defaultdict(float)
        for (c, i), said in by_item.items():
            for j, n in said.items():
                counts[c, j] += np.array([w[c, i][n], 1 - w[c, i][n]]) * (len(said) > 1)
        odds = one_accuracy_step(counts, xi, phi)
        for (c, i), said in by_item.items():
            k, given = len(classes[c]), list(w[c, i])
            logit = np.array([sum(np.log((k - 1) * odds[c, j]) for j in said if said[j] == n) for n in given])
            vote = np.array([sum(odds[c, j] for j in said if said[j] == n) for n in given])
            q = np.exp(logit) / (np.exp(logit).sum() + k - len(given))
            w[c, i] = dict(zip(given, 0.65 * q + 0.35 * vote / vote.sum(), strict=True))
            p = q.sum() * (0.85 * softmax(logit / (1 + 0.2 * (len(said) - 1))) + 0.15 * vote / vote.sum())
            published[c, i] = dict(zip(given, p, strict=True))
    return published


def gold_layer(fitted, said, gold):
    """Correct one context's probabilities (items, classes) by gold that was drawn at random.

    `said` (items, classes, annotators) is 1 where an annotator gave a class, and `gold` maps items to classes.
    """
    items, k, annotators = said.shape
    features = np.concatenate([np.log(fitted)[..., None], np.tile(np.eye(k), (items, 1, 1)), said], axis=2)
    variance = np.array([0.2, *[2 * 0.15] * k, *[0.15] * annotators])  # a context's biases and its crowd's add up
    known, answers = list(gold), list(gold.values())

    def loss(terms):
        logs = log_softmax(np.log(fitted[known]) + features[known] @ terms, axis=1)
        return (terms**2 / variance).sum() / 2 - logs[range(len(known)), answers].sum()

    terms = minimize(loss, np.zeros(len(variance))).x
    doubt = np.maximum(1 - fitted.max(axis=1), 0.02)
    alike = ((doubt[:, None] / doubt[known]) ** 2).sum(axis=1)
    return softmax(np.log(fitted) + (alike / (alike + 5))[:, None] * (features @ terms), axis=1)


def pooled(messages, classes, sweeps):
    """Return the published probabilities where every label is soft and one model has predicted every item."""
    k, eye = len(classes), np.eye(len(classes), dtype=bool)
    soft, predicted = defaultdict(dict), {}
    for m in messages:
        p = np.array([m.label[name] for name in classes])
        u = np.log(np.maximum(p / p.sum(), 1e-4 if m.op == "predict" else 0.01))
        if m.op == "predict":
            predicted[m.context, m.item] = u - u.mean()
        else:
            soft[m.context, m.item][m.annotator] = u - u.mean()
    by_item = {key: [(j, u.argmax()) for j, u in said.items()] for key, said in soft.items()}

    def matrix(right, wrong):
        return np.where(eye, right, wrong / (k - 1))

    share = {key: np.mean([eye[n] for _, n in said], axis=0) for key, said in by_item.items()}
    xi, phi = defaultdict(lambda: matrix(5, 2)), defaultdict(lambda: np.array([5.0, 2.0]))
    tau, w, voice = defaultdict(lambda: 1.0), {}, defaultdict(lambda: 1.0)
    for _ in range(sweeps):
        counts, v = _counts(by_item, share, k)
        x, odds, up, down = {}, {}, defaultdict(float), defaultdict(float)
        for (c, j), n in counts.items():
            alpha = xi[c] + matrix(*phi[j])
            x[c, j] = (alpha + n) / (alpha + n).sum(1, keepdims=True)
            odds[c, j] = (alpha / k + n)[eye].sum() / (alpha / k + n)[~eye].sum()
            u, d = _gain(alpha, n), _gain(alpha.sum(1, keepdims=True), n.sum(1, keepdims=True))
            up["c", c], down["c", c] = up["c", c] + u, down["c", c] + d
            up["j", j] += np.array([u[eye].sum(), u[~eye].sum() / (k - 1)])
            down["j", j] += d.sum()
        for c in xi:
            xi[c] = (matrix(8, 8) + xi[c] * up["c", c]) / (matrix(8, 8) / matrix(5, 2) + down["c", c])
        for j in phi:
            phi[j] = (3 + phi[j] * up["j", j]) / (3 / np.array([5, 2]) + down["j", j])
        slope, pairs = defaultdict(float), defaultdict(list)
        for (c, i), said in by_item.items():
            q = softmax((1 - tau[c]) * 0.8 * np.log(v[c]) + sum(np.log(x[c, j][:, n]) for j, n in said))
            vote, prior = sum(eye[n] * odds[c, j] for j, n in said), softmax(tau[c] * predicted[c, i])
            share[c, i] = 0.65 * q + 0.35 * vote / vote.sum()
            slope[c] += (softmax(np.log(share[c, i] * prior)) - prior) @ predicted[c, i]
            for j, u in soft[c, i].items():
                others = [other for other in soft[c, i] if other != j]
                pairs[c, j].append((u, np.average([soft[c, i][o] for o in others], 0, [voice[c, o] for o in others])))
        for c in slope:
            tau[c] = np.clip(tau[c] + (slope[c] - 10 * (tau[c] - 1)) / 100, 0.01, 1)
        for (c, j), both in pairs.items():
            u, o = (np.array(both) - np.mean(both, axis=0)).swapaxes(0, 1)
            measured = (u * o).sum() / np.sqrt(((u * u).sum() + 1) * ((o * o).sum() + 1))
            expected = np.clip(0.5 * (phi[j][0] - phi[j][1]) / phi[j].sum() / (3 / 7), 0, 0.75)
            r = np.clip(((len(both) - 1) * measured + 3 * expected) / (len(both) + 2), 0.01, 0.95)
            w[c, j], voice[c, j] = r / (1 - r**2), r + 0.2
    return {
        (c, i): softmax(
            1.4 * sum(w[c, j] * u for j, u in said.items()) / (sum(w[c, j] for j in said) + 0.15)
            + tau[c] * predicted[c, i] / (1 + 0.15 * len(said))
        )
        for (c, i), said in soft.items()
    }

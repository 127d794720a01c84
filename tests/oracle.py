"""The slow, obvious versions of what the kernels compute, and data to try them on."""

import math

import numpy as np
from scipy import special, stats
from scipy.linalg import expm
from scipy.optimize import linear_sum_assignment, minimize
from scipy.special import digamma, logsumexp, multigammaln, xlogy
from scipy.stats import beta, dirichlet, multivariate_normal, multivariate_t

TYPES = ("spherical", "diag", "tied", "full")


def matrices(mixture):
    spread = mixture.covariances
    return spread if spread.ndim == 3 else np.array([np.diag(row) for row in mixture.variances])


def log_joint(mixture, X):
    """log(weight × density) of each row's observed columns, as (n, k)."""
    result = np.tile(np.log(mixture.weights), (len(X), 1))
    for seen in np.unique(~np.isnan(X), axis=0):
        rows = (np.isnan(X) != seen).all(axis=1)
        for c, (mean, covariance) in enumerate(zip(mixture.means, matrices(mixture), strict=True)):
            if seen.any():
                result[rows, c] += multivariate_normal(mean[seen], covariance[np.ix_(seen, seen)]).logpdf(
                    X[rows][:, seen]
                )
    return result


def log_density(mixture, X):
    return logsumexp(log_joint(mixture, X), axis=1)


def em_step(mixture, X, weights):
    """One E-step, and each component's weight, mean and full covariance after it. Gaps take their conditionals."""
    shares = (
        np.exp(log_joint(mixture, X) - log_density(mixture, X)[:, None]) * (weights * ~np.isnan(X).all(axis=1))[:, None]
    )
    means, covariances = [], []
    for share, mean, covariance in zip(shares.T, mixture.means, matrices(mixture), strict=True):
        filled, extra = X.copy(), np.zeros_like(covariance)
        for i in np.flatnonzero(np.isnan(X).any(axis=1)):
            gap = np.isnan(X[i])
            slope = covariance[np.ix_(gap, ~gap)] @ np.linalg.inv(covariance[np.ix_(~gap, ~gap)])
            filled[i, gap] = mean[gap] + slope @ (X[i, ~gap] - mean[~gap])
            extra[np.ix_(gap, gap)] += share[i] * (covariance[np.ix_(gap, gap)] - slope @ covariance[np.ix_(~gap, gap)])
        means.append(share @ filled / share.sum())
        covariances.append((((filled - means[-1]).T * share) @ (filled - means[-1]) + extra) / share.sum())
    return shares.sum(axis=0) / shares.sum(), np.array(means), np.array(covariances)


def start_at(mixture, kind):
    """The estimator's arguments for starting from a mixture of that covariance type."""
    spread = mixture.covariances[0] if kind == "tied" else mixture.covariances
    precisions = np.linalg.inv(spread) if kind in ("tied", "full") else 1 / spread
    return {
        "n_components": mixture.n_components,
        "covariance_type": kind,
        "weights_init": mixture.weights,
        "means_init": mixture.means,
        "precisions_init": precisions,
    }


def groups(seed, means, sizes, deviations=1.0):
    """Shuffled round groups, and their labels."""
    rng, means = np.random.default_rng(seed), np.reshape(means, (len(sizes), -1))
    labels = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    noise = rng.standard_normal((len(labels), means.shape[1]))
    return means[labels] + noise * np.broadcast_to(deviations, len(sizes))[labels, None], labels


def agreement(a, b):
    table = np.zeros((a.max() + 1, b.max() + 1))
    np.add.at(table, (a, b), 1)
    return table[linear_sum_assignment(-table)].sum() / len(a)


def never_falls(trace):
    return np.diff(trace).min(initial=0) >= -1e-9


def sums(mixture, X, weights):
    """A pass's counts, first and second sums about the mixture's means, and its log-likelihood and label entropy."""
    weights = weights * ~np.isnan(X).all(axis=1)
    shares, means, covariances = em_step(mixture, X, weights)
    counts, shifts = shares * weights.sum(), means - mixture.means
    seconds = counts[:, None, None] * (covariances + shifts[:, :, None] * shifts[:, None])
    densities = log_density(mixture, X)
    label_entropy = weights @ (densities - log_joint(mixture, X).max(axis=1))
    return counts, counts[:, None] * shifts, seconds, (weights @ densities, label_entropy)


def imputed(mixture, X):
    """Each gap at its conditional mean."""
    shares, filled = np.exp(log_joint(mixture, X) - log_density(mixture, X)[:, None]), np.nan_to_num(X)
    for i, gap in enumerate(np.isnan(X)):
        for share, mean, covariance in zip(shares[i], mixture.means, matrices(mixture), strict=True):
            pull = np.linalg.solve(covariance[np.ix_(~gap, ~gap)], X[i, ~gap] - mean[~gap])
            filled[i, gap] += share * (mean[gap] + covariance[np.ix_(gap, ~gap)] @ pull)
    return filled


def kernel_sums(X, weights, centers, scales):
    """`centers` and `scales` are (J, d)."""
    return weights @ np.exp(-0.5 * (((X[:, None] - centers) / scales) ** 2).sum(axis=2))


def floored(covariance, floor):
    """With each column's variance, given the columns before it, raised to the floor."""
    covariance = covariance.copy()
    for j, least in enumerate(floor):
        explained = covariance[j, :j] @ np.linalg.solve(covariance[:j, :j], covariance[:j, j])
        covariance[j, j] = max(covariance[j, j], explained + least)
    return covariance


def factors(weights, covariances):
    """Each component's log peak and inverse Cholesky factor."""
    log_peaks = np.log(weights) - 0.5 * np.linalg.slogdet(2 * np.pi * covariances)[1]
    return log_peaks, np.linalg.inv(np.linalg.cholesky(covariances))


def closed_form(code, weights, scatters, own_floors, floor, ridge):
    """The covariance matrices of EII, VII, EEI, VVI, EEE or VVV. `floor` has one more entry, for spheres."""
    identity = np.eye(scatters.shape[1])
    result = scatters + np.maximum(own_floors - np.einsum("kii->ki", scatters), 0)[:, None] * identity
    if code[0] == "E":
        result = np.broadcast_to(np.tensordot(weights, result, 1), result.shape)
    variances = np.einsum("kii->ki", result) + ridge
    if code[1] == "I":
        return np.maximum(variances.mean(axis=1), floor[-1])[:, None, None] * identity
    return np.maximum(variances, floor[:-1])[:, None] * identity if code[2] == "I" else result + ridge * identity


def _volumes_and_shapes(code, weights, variances):
    """The likeliest variances along given axes (Celeux and Govaert 1995)."""
    if code[1] == "V":
        volumes = np.exp(np.log(variances).mean(axis=1, keepdims=True))
        return variances if code[0] == "V" else variances / volumes * (weights @ volumes)
    volumes = np.ones((len(weights), 1))
    for _ in range(40 if code[0] == "V" else 1):
        shape = weights @ (variances / volumes)
        volumes = (variances / shape).mean(axis=1, keepdims=True) if code[0] == "V" else volumes
    return volumes * shape


def decomposed(code, weights, scatters, floor=0):
    """The covariance matrices of a family with no closed form. Shared axes are found by a generic optimiser."""
    d = scatters.shape[1]

    def along(axes):
        variances = _volumes_and_shapes(code, weights, np.einsum("kii->ki", axes.mT @ scatters @ axes).clip(floor))
        return (axes * variances[:, None]) @ axes.mT

    if code[2] != "E":
        return along(np.eye(d) if code[2] == "I" else np.linalg.eigh(scatters)[1])
    pooled_axes = np.linalg.eigh(np.tensordot(weights, scatters, 1))[1]

    def turned(angles):
        skew = np.zeros((d, d))
        skew[np.tril_indices(d, -1)] = angles
        return along(pooled_axes @ expm(skew - skew.T))

    best = minimize(lambda angles: misfit(weights, scatters, turned(angles)), np.zeros(d * (d - 1) // 2), tol=1e-7)
    return turned(best.x)


def misfit(weights, scatters, covariances):
    """What an M-step minimises: Σ w (log |Σ| + tr(Σ⁻¹ S))."""
    return weights @ (np.linalg.slogdet(covariances)[1] + np.einsum("kii->k", np.linalg.solve(covariances, scatters)))


def fisher_scales(statistics, params):
    """The scale of each packed number, flat, in which the loop measures its steps."""
    roots, deviations = np.sqrt(statistics.weights)[:, None], np.maximum(statistics.variances, params.variances) ** 0.5
    products = deviations[:, :, None] * deviations[:, None] if statistics.layout.full else deviations**2
    return np.hstack([1 / roots, roots / deviations, roots / 2**0.5 / products.reshape(len(roots), -1)]).ravel()


def anderson(points, images, scales):
    """The combination of the images whose residual is least (Walker and Ni 2011). Each row is one flat point."""
    residuals = (images - points) * scales
    mixing = np.linalg.lstsq(np.diff(residuals, axis=0).T, residuals[-1])[0]
    return images[-1] - mixing @ np.diff(images, axis=0)


def stopping_step(
    path, objectives, mass, rate, tolerance=0, on_change=False, least_gain=0, target=-np.inf, max_steps=None
):
    """The step at which a run should stop, if its statistics follow `path` and converge at a known rate.

    The kernel may measure a step in the scales of the one before, so the path should change them little.
    """
    for step in range(2, len(objectives)):
        point, image, gain = path[step], path[step + 1], objectives[step] - objectives[step - 1]
        step_gain = mass * (((image.array - point.array).ravel() * fisher_scales(image, point)) ** 2).sum()
        remaining = step_gain * max(1 / (1 - rate), 4)
        if on_change and gain < tolerance * mass:
            return step + 1
        if (
            (not on_change and remaining < tolerance)
            or objectives[step] + 4 * (remaining + gain) < target
            or max(step_gain, gain) < least_gain
            or step == max_steps
        ):
            return step
    raise AssertionError("The path is too short.")


def group_statistics(X, weights, labels, k):
    """The share, mean and covariance of each of k groups."""
    members = [labels == c for c in range(k)]
    return (
        np.array([weights[own].sum() for own in members]) / weights.sum(),
        np.array([np.average(X[own], axis=0, weights=weights[own]) for own in members]),
        np.array([np.atleast_2d(np.cov(X[own].T, aweights=weights[own], ddof=0)) for own in members]),
    )


def merge_cost(weights, means, covariances, diagonal):
    """For two components: the loss if each row's were known, less what a row says about it by Bhattacharyya's bound."""

    def size(matrix):
        return np.log(np.diag(matrix)).sum() if diagonal else np.linalg.slogdet(matrix)[1]

    shares, gap, sizes = weights / weights.sum(), means[0] - means[1], np.array(list(map(size, covariances)))
    union, middle = np.tensordot(shares, covariances, 1) + shares.prod() * np.outer(gap, gap), covariances.mean(axis=0)
    swelling = 0.5 * (size(union) - shares @ sizes)
    separation = np.expm1(size(middle + np.outer(gap, gap)) - size(middle))  # for matrices, gapᵀ middle⁻¹ gap
    overlap = np.exp(-1.7 * (separation / 8 + 0.5 * (size(middle) - sizes.mean())))
    information = -shares @ np.log(shares + shares[::-1] * overlap)
    return weights.sum() * max(swelling - information, 0.02 * swelling)


def kmeans(X, weights, uniforms, most_steps):
    """Labels by greedy k-means++, with a row of `uniforms` for each centre, and then by Lloyd's steps."""

    def distances(centres):
        return ((X[:, None] - np.array(centres)) ** 2).sum(axis=2)

    def cost(centres):
        return weights @ distances(centres).min(axis=1)

    centres = []
    for draws in uniforms:
        reach = np.cumsum(weights * distances(centres).min(axis=1) if centres else weights)
        candidates = X[np.searchsorted(reach, (draws if centres else draws[:1]) * reach[-1], side="right")]
        centres.append(min(candidates, key=lambda candidate: cost([*centres, candidate])))
    for _ in range(most_steps):
        before = cost(centres)
        centres = group_statistics(X, weights, distances(centres).argmin(axis=1), len(centres))[1]
        if cost(centres) > (1 - 0.006 / X.shape[1]) * before:
            break
    return distances(centres).argmin(axis=1)


def with_pseudo_rows(weights, scatters, top_ups, share, spare, target):
    """The weights to pool by, the covariances, and the mixing weights."""
    topped_up, own = scatters + top_ups[:, None] * np.eye(len(target)), weights[:, None, None]
    pooling, mixing = weights + share, weights + spare
    return pooling / pooling.sum(), (own * topped_up + share * target) / (own + share), mixing / mixing.sum()


def penalties(weights, covariances, top_ups, share, spare, target):
    """What the top-ups cost each component's log-density, and the prior's penalty per row."""
    costs = 0.5 * np.einsum("kii,ki->k", np.linalg.inv(covariances), top_ups)
    prior = -0.5 * misfit(np.full(len(weights), share), target, covariances)
    return costs, prior + spare * np.log(len(weights) * weights).sum()


def predictive_evidence(rows, strength):
    """By the chain rule: zero-mean rows, one at a time, under an inverse Wishart whose mean is the identity."""
    d, total = rows.shape[1], 0.0
    for i, row in enumerate(rows):
        dof, scale = strength + 2 + i, strength * np.eye(d) + rows[:i].T @ rows[:i]
        total += multivariate_t(np.zeros(d), scale / dof, df=dof).logpdf(row)
    return total


def _chain(counts, start, direction):
    """Up to three links from a value, each to the nearest one that is about as common."""
    links, here = [], start
    while len(links) < 3:
        beyond = np.arange(here + 1, len(counts)) if direction > 0 else np.arange(here)[::-1]
        passed = np.cumsum(counts[beyond]) - counts[beyond]
        alike = beyond[(4 * counts[beyond] >= counts[here]) & (passed < counts[here])]
        if not len(alike):
            break
        links.append((here, alike[0]))
        here = alike[0]
    return links


def _grid_step(values, counts, i):
    links = _chain(counts, i, -1) + _chain(counts, i, 1)
    if counts[i] <= 1.5 or not links or (len(links) < 3 and max(abs(a - b) - 1 for a, b in links) > 2):
        return 0.0
    gaps = sorted(abs(values[a] - values[b]) for a, b in links)
    own = max(abs(values[a] - values[b]) for a, b in links if a == i)
    median = gaps[len(gaps) // 2] if len(gaps) > 2 else gaps[0]
    return own if median < own <= 2 * median else median


def recorded_steps(x, weights, usual):
    """A column's distinct values, their frequencies, and the step in which each was recorded."""
    values, places = np.unique(x[~np.isnan(x)], return_inverse=True)
    counts, steps = np.bincount(places, weights[~np.isnan(x)]), []
    for i, value in enumerate(values):
        nearest = min((j for j in (i + 1, i - 1) if 0 <= j < len(values)), key=lambda j: abs(values[j] - value))
        step = _grid_step(values, counts, i) or max(_grid_step(values, counts, nearest), usual)
        steps.append(step if counts[i] > 1.5 else np.diff(values).min())
    return values, counts, np.array(steps)


def step_near(values, counts, steps, mean, deviation):
    """The geometric mean of the steps within a deviation of the mean, or else the nearest value's."""
    near = np.abs(values - mean) < deviation
    if not near.any():
        return steps[np.abs(values - mean).argmin()]
    return np.exp(np.average(np.log(steps[near]), weights=counts[near]))


def noisy_em_step(mixture, share, log_widths, X, weights):
    """Beside a flat background: the log-likelihood, the next share of noise, and each row's weight as no noise."""
    gaussian, flat = np.log1p(-share) + log_density(mixture, X), np.log(share) - ~np.isnan(X) @ log_widths
    total = np.logaddexp(gaussian, flat)
    return weights @ total, np.average(np.exp(flat - total), weights=weights), weights * np.exp(gaussian - total)


def variational_bound(model, X, shares):
    """Bishop's bound (10.70) for a fitted Bayesian mixture and these responsibilities, term by term."""
    (k, d), kind = model.means_.shape, model.covariance_type
    as_matrix = (lambda c: c) if kind in ("full", "tied") else (lambda c: c * np.eye(d))
    prior_scatter, nu0, beta0 = (
        as_matrix(model.covariance_prior_),
        model.degrees_of_freedom_prior_,
        model.mean_precision_prior_,
    )
    gamma, concentration = model.weight_concentration_prior_, model.weight_concentration_
    if model.weight_concentration_prior_type == "dirichlet_process":
        a, b = concentration
        passed = digamma(b) - digamma(a + b)
        log_weights = digamma(a) - digamma(a + b) + np.append(0, np.cumsum(passed)[:-1])
        bound = (np.log(gamma) + (gamma - 1) * passed + beta(a, b).entropy()).sum()
    else:
        log_weights = digamma(concentration) - digamma(concentration.sum())
        bound = math.lgamma(k * gamma) - k * math.lgamma(gamma) + (gamma - 1) * log_weights.sum()
        bound += dirichlet(concentration).entropy()

    def log_wishart(scatter, nu, log_determinant, precision):
        constant = nu / 2 * (np.linalg.slogdet(scatter)[1] - d * np.log(2)) - multigammaln(nu / 2, d)
        return constant + (nu - d - 1) / 2 * log_determinant - np.trace(scatter @ precision) / 2

    for c in range(k):
        nu, size = np.broadcast_to(model.degrees_of_freedom_, k)[c], model.mean_precision_[c]
        covariance = as_matrix(model.covariances_ if kind == "tied" else model.covariances_[c])
        precision, centred, offset = np.linalg.inv(covariance), X - model.means_[c], model.means_[c] - model.mean_prior_
        log_determinant = digamma((nu - np.arange(d)) / 2).sum() - np.linalg.slogdet(nu * covariance / 2)[1]
        terms = log_determinant - d * np.log(2 * np.pi) - d / size - ((centred @ precision) * centred).sum(axis=1)
        bound += shares[:, c] @ (log_weights[c] + terms / 2) - xlogy(shares[:, c], shares[:, c]).sum()
        bound += (d * np.log(beta0 / size) + d - d * beta0 / size - beta0 * offset @ precision @ offset) / 2
        bound += log_wishart(prior_scatter, nu0, log_determinant, precision)
        bound -= log_wishart(nu * covariance, nu, log_determinant, precision)
    return bound


def log_densities_with_errors(mixture, X, covariances):
    """As (n, k), weighted, over each row's observed columns."""
    found = np.tile(np.log(mixture.weights), (len(X), 1))
    for i, (x, errors) in enumerate(zip(X, covariances, strict=True)):
        for c, (mean, spread) in enumerate(zip(mixture.means, matrices(mixture), strict=True)):
            if (seen := ~np.isnan(x)).any():
                found[i, c] += stats.multivariate_normal.logpdf(x[seen], mean[seen], (spread + errors)[seen][:, seen])
    return found


def deconvolution_step(mixture, X, covariances):
    """Weights, means and covariances after one step of Bovy, Hogg and Roweis's algorithm."""
    shares = special.softmax(log_densities_with_errors(mixture, X, covariances), axis=1)
    means, spreads = [], []
    for mean, spread, r in zip(mixture.means, matrices(mixture), shares.T, strict=True):
        points, leftovers = [], []
        for x, errors in zip(X, covariances, strict=True):
            seen = ~np.isnan(x)
            gain = spread[:, seen] @ np.linalg.inv((spread + errors)[seen][:, seen])
            points.append(mean + gain @ (x - mean)[seen])
            leftovers.append(spread - gain @ spread[seen])
        means.append(np.average(points, axis=0, weights=r))
        spreads.append(np.cov(np.transpose(points), aweights=r, bias=True) + np.average(leftovers, axis=0, weights=r))
    return shares.mean(axis=0), np.array(means), np.array(spreads)


def interval_likelihood(mixture, lows, highs):
    """Each row's density in its exact columns, times its probability in the others."""
    normals = stats.norm(mixture.means, np.sqrt(mixture.variances))
    lows, highs = lows[:, None], highs[:, None]
    return (
        np.where(lows == highs, normals.pdf(lows), normals.cdf(highs) - normals.cdf(lows)).prod(axis=2)
        @ mixture.weights
    )

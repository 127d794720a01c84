"""The closed-form part of the M-step: pooling, spheres, the ridge and the floor."""

from gaussmix.arrays import Array
from gaussmix.kernels.compiler.jit import kernel
from gaussmix.kernels.linalg import add_scaled, copy, fill
from gaussmix.kernels.packed import diagonal_step

# Each of a family's volume, shape and orientation is one of these.
IDENTITY, EQUAL, VARIABLE = range(3)


@kernel
def constrain(
    statistics: Array, spans: Array, constraints: Array, own_floors: Array, floors: Array, ridge: float, params: Array
) -> None:
    """The M-step of spherical, diagonal, tied and full models. For other families it prepares `decompose`.

    statistics: packed
    constraints: (models, 3), each one's volume, shape and orientation
    own_floors: (k, d), bounds on each component's variances before they are constrained
    floors: (models, d + 1), bounds after: for each column and, last, a sphere. Matrices get theirs when factorised.
    ridge: added to every variance
    params: packed; the result
    """
    d = floors.shape[1] - 1
    step = diagonal_step(params.shape[1], d)
    for m in range(len(spans)):
        constraint, floor = constraints[spans[m, 0]], floors[spans[m, 0]]
        volume, shape, orientation = constraint[0], constraint[1], constraint[2]
        model = params[spans[m, 1] : spans[m, 2]]
        for c in range(len(model)):
            copy(model[c], statistics[spans[m, 1] + c])
            for j in range(d):
                model[c, 1 + d + j * step] = max(model[c, 1 + d + j * step], own_floors[spans[m, 1] + c, j])
        if volume == EQUAL and shape != VARIABLE and orientation != VARIABLE:
            pooled = model[0, 1 + d :]
            for j in range(len(pooled)):
                pooled[j] *= model[0, 0]
            for c in range(1, len(model)):
                add_scaled(pooled, model[c, 0], model[c, 1 + d :], len(pooled))
            for c in range(1, len(model)):
                copy(model[c, 1 + d :], pooled)
        for c in range(len(model)):
            spread = model[c, 1 + d :]
            if shape == IDENTITY:
                size = 0.0
                for j in range(d):
                    size += spread[j]
                fill(spread, max(size / d + ridge, floor[d]))
            elif orientation == IDENTITY:
                for j in range(d):
                    spread[j] = max(spread[j] + ridge, floor[j])
            else:
                for j in range(d):
                    spread[j * (d + 1)] += ridge

"""The columns of `controls`, in which the EM loop keeps a row of numbers for each model. A flag is 0 or 1."""

(
    OBJECTIVE,  # of the last accepted parameters: their log-likelihood plus their penalty
    LIKELIHOOD,  # their log-likelihood
    LABEL_ENTROPY,  # −Σ log of each row's largest responsibility under them
    STEPS,
    MAX_STEPS,
    TOLERANCE,  # see `Settings`
    TARGET,  # a model that cannot reach this objective is abandoned
    LEAST_GAIN,  # that a step must bring,
    FREE_STEPS,  # after this many
    STOP,  # one of the reasons below
    IS_LAST_STEP,  # under scikit-learn's rule, which takes one more step after the change that was small enough
    IS_ACCEPTED,  # whether the parameters of the last pass were kept
    IS_EXTRAPOLATED,  # whether the point being tried is beyond the plain EM step
    M_STEP_GAIN,  # the gain per row of an iterative M-step's last cycle
    STEP_LENGTH,  # the share of an extrapolation that is taken
    SLOWNESS,  # 1 / (1 − rate) of the slowest mode of convergence seen lately
    DEPTH,  # how many secants are stored
    N_CONTROLS,
) = range(18)

RUNNING, CONVERGED, OUT_OF_STEPS, OUT_OF_REACH, SLOW, SINGULAR = range(6)

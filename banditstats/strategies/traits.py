"""`Traits`: the features of a strategy class that determine which engine stages are compiled for it."""

from typing import NamedTuple


class Traits(NamedTuple):
    """Compile-time flags of a strategy class, derived from its `needs` and the hooks that it overrides."""

    # What the hooks read
    has_declared_needs: bool  # `needs` was declared for the class's present methods, so it is complete
    needs_variance: bool  # `arm.variance` or `round.variance`
    needs_best_mean: bool  # `round.best_mean`
    needs_binary: bool  # `round.binary`
    declares_propensity: bool  # `needs` lists "propensity"
    needs_horizon: bool  # `round.horizon`, which must then be known
    needs_propensities: bool  # a hook may read propensities, whether or not `needs` lists them

    # Which hooks are overridden
    has_exploration: bool  # `explore`
    updates_played_arm_memory: bool  # `remember`
    updates_every_arm_memory: bool  # `remember_every`
    updates_run_memory: bool  # `remember_run`
    has_discount: bool  # `retention`
    has_sliding_window: bool  # `recall_window`
    has_sweeps: bool  # `begin_sweep`, `visit_arm` or `stays_on`
    eliminates_arms: bool  # `stays_on`
    has_probability_formula: bool  # `top_chances`, with the scores that it was written for

    # Models and optimizations
    is_contextual: bool  # each arm has a regression on the context
    has_local_scores: (
        bool  # a score changes only with the arm's own rewards, so the argmax can be kept incrementally
    )
    never_scores_nan: bool  # no score is NaN on the fast path, so the retry is not compiled
    reads_inverse_sqrt_pulls: bool  # scores read 1/√pulls, so the engine caches it
    reads_pooled_variance: bool  # scores read `round.pooled_variance`

    @property
    def has_memory(self) -> bool:
        """Whether the strategy's state holds more than counts and sums."""
        return self.updates_played_arm_memory or self.updates_every_arm_memory or self.updates_run_memory

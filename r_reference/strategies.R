# Bandit strategies as plain functions in base R. simulate.R runs them.
#
# `means`, `pulls` and `variances` (with divisor n) have a value for each arm, and `t` is the number of
# completed plays. Arms count from 1. Play the argmax of a function named *_scores, or draw an arm from a
# function named *_probabilities.

# From scores to probabilities ---------------------------------------------------------------------

greedy_probabilities <- function(scores, ties = "random") {
  is_best <- if (ties == "first") seq_along(scores) == which.max(scores) else scores == max(scores)
  is_best / sum(is_best)
}

softmax_probabilities <- function(scores) {
  if (is.infinite(max(scores))) return(greedy_probabilities(scores))
  weights <- exp(scores - max(scores))
  weights / sum(weights)
}

add_uniform_exploration <- function(probabilities, exploration_rate) {
  (1 - exploration_rate) * probabilities + exploration_rate / length(probabilities)
}

# Schedules for epsilon, as functions of a step that counts from 1 ---------------------------------

inverse_sqrt_decay <- function(scale = 1) function(step) min(1, scale / sqrt(step))

geometric_decay <- function(start, rate) function(step) start * rate^(step - 1)

linear_decay <- function(start = 1, end = 0.05, steps = 1000) {
  approxfun(c(1, steps), c(start, end), rule = 2)
}

# Greedy strategies --------------------------------------------------------------------------------

# The totals are rounded so that equal totals tie exactly.
optimistic_scores <- function(means, pulls, initial = 1) (initial + round(pulls * means, 9)) / (1 + pulls)

# `exploration_means` are the means at the end of exploration. Until then the arms are played in turn.
explore_then_commit_scores <- function(exploration_means, t, steps) {
  if (t >= steps) return(exploration_means)
  as.numeric(seq_along(exploration_means) == t %% length(exploration_means) + 1)
}

# Strategies that learn weights --------------------------------------------------------------------

update_exp3_weights <- function(log_weights, arm, reward, propensity, gamma = 0.05) {
  log_weights[arm] <- log_weights[arm] + gamma * (reward / propensity) / length(log_weights)
  log_weights
}

update_gradient_preferences <- function(preferences, arm, reward, baseline, step = 0.1) {
  is_played <- seq_along(preferences) == arm
  preferences + step * (reward - baseline) * (is_played - softmax_probabilities(preferences))
}

# `losses` are importance-weighted totals. Newton's method finds the normaliser at which the weights sum to 1.
tsallis_probabilities <- function(losses, t) {
  scaled_losses <- 2 / sqrt(t + 1) * (losses - min(losses))
  normaliser <- 2
  repeat {
    weights <- 4 / (scaled_losses + normaliser)^2
    if (sum(weights) - 1 < 1e-14) return(weights)
    normaliser <- normaliser + (sum(weights) - 1) / sum(weights^1.5)
  }
}

# Index strategies ---------------------------------------------------------------------------------

prioritize_unplayed <- function(scores, pulls) {
  scores[pulls == 0] <- Inf
  scores
}

# On discounted sums or on the sums of a window, this is also discounted or sliding-window UCB.
ucb1_scores <- function(means, pulls, c = sqrt(2), t = sum(pulls)) {
  prioritize_unplayed(means + c * sqrt(log(max(t, 1)) / pulls), pulls)
}

# Returns the number of pulls at which each epoch ends.
compute_ucb2_epoch_ends <- function(epochs, alpha = 0.1) ceiling((1 + alpha)^epochs)

ucb2_scores <- function(means, pulls, epochs, alpha = 0.1, t = sum(pulls)) {
  epoch_ends <- compute_ucb2_epoch_ends(epochs, alpha)
  scores <- means + sqrt((1 + alpha) * log_plus(exp(1) * t / epoch_ends) / (2 * epoch_ends))
  scores[pulls < epoch_ends] <- Inf
  scores
}

ucb1_tuned_scores <- function(means, pulls, variances, t = sum(pulls)) {
  log_t_per_pull <- log(max(t, 1)) / pulls
  variance_bounds <- pmin.int(1 / 4, variances + sqrt(2 * log_t_per_pull))
  prioritize_unplayed(means + sqrt(log_t_per_pull * variance_bounds), pulls)
}

ucb1_normal_scores <- function(means, pulls, variances, t = sum(pulls)) {
  if (t < length(means)) return(prioritize_unplayed(means, pulls))
  scores <- means + sqrt(16 * variances / (pulls - 1) * log(t))
  min_pulls <- max(2, ceiling(8 * log(t + 1)))
  scores[pulls < min_pulls] <- Inf
  scores
}

# Returns the positive part of the logarithm.
log_plus <- function(values) log(pmax.int(values, 1))

moss_scores <- function(means, pulls, horizon) {
  prioritize_unplayed(means + sqrt(log_plus(horizon / (length(means) * pulls)) / pulls), pulls)
}

# Returns p * log(p / q), which is 0 at p = 0.
compute_relative_entropy <- function(p, q) replace(p * log(p / q), p == 0, 0)

# Returns the Kullback-Leibler divergence of Bernoulli(p) from Bernoulli(q).
compute_bernoulli_kl <- function(p, q) compute_relative_entropy(p, q) + compute_relative_entropy(1 - p, 1 - q)

# Returns the largest rates whose divergences from `means` are at most `max_divergences`, by bisection.
compute_kl_upper_bounds <- function(means, max_divergences) {
  negative_entropies <- compute_relative_entropy(means, 1) + compute_relative_entropy(1 - means, 1)
  bounds <- means
  increments <- (1 - means) * (max_divergences > 0)
  for (iteration in 1:42) {
    increments <- increments / 2
    divergences <- negative_entropies - means * log(bounds + increments) -
      (1 - means) * log1p(-bounds - increments)
    is_feasible <- divergences <= max_divergences
    bounds <- bounds + increments * (is_feasible & !is.na(is_feasible))
  }
  bounds
}

klucb_scores <- function(means, pulls, c = 0, t = sum(pulls)) {
  exploration_level <- if (t > 1) max(0, log(t) + c * log(log(t))) else 0
  prioritize_unplayed(compute_kl_upper_bounds(means, exploration_level / pmax.int(pulls, 1)), pulls)
}

# IMED plays the smallest index, so the score is the negative index.
imed_scores <- function(means, pulls) {
  prioritize_unplayed(-(pulls * compute_bernoulli_kl(means, max(means)) + log(pulls)), pulls)
}

# Posteriors: Beta for 0/1 rewards, and otherwise normal -------------------------------------------

thompson_scores <- function(successes, failures, prior = c(1, 1)) {
  rbeta(length(successes), prior[1] + successes, prior[2] + failures)
}

bayes_ucb_scores <- function(successes, failures, t = sum(successes, failures)) {
  qbeta(1 / (t + 1), 1 + successes, 1 + failures, lower.tail = FALSE)
}

# Returns the standard error of each mean, or NA where there are too few rewards to estimate it. Unless `sd` is
# known, an arm has the pooled within-arm variance, or its own variance if that is clearly larger.
compute_standard_errors <- function(means, pulls, variances, sd = NULL) {
  if (!is.null(sd)) return(ifelse(pulls == 0, NA, sd / sqrt(pulls)))
  pooled_variance <- weighted.mean(variances, pulls)
  # While every arm's rewards are constant, only the differences between arms give a scale.
  if (!isTRUE(pooled_variance > 0)) {
    pooled_variance <- weighted.mean((means - weighted.mean(means, pulls))^2, pulls)
  }
  min_pulls <- if (sum(pulls) < length(pulls) + 5) 2 else 1
  arm_variances <- ifelse(variances * pulls > pooled_variance * (pulls + 8), variances, pooled_variance)
  ifelse(pulls < min_pulls | !isTRUE(pooled_variance > 0), NA, sqrt(arm_variances / pulls))
}

# Each mean plus `z` standard errors. Arms without a standard error come first, the least played first.
normal_scores <- function(means, pulls, variances, z, sd = NULL) {
  standard_errors <- compute_standard_errors(means, pulls, variances, sd)
  ifelse(is.na(standard_errors), 1e300 / pulls, means + z * standard_errors)
}

# Returns the sum of the integrals between consecutive `breakpoints`. `...` goes to integrate().
integrate_piecewise <- function(integrand, breakpoints, ...) {
  integrate_piece <- function(lower, upper) integrate(integrand, lower, upper, ...)$value
  sum(mapply(integrate_piece, head(breakpoints, -1), breakpoints[-1]))
}

# Returns each arm's probability of having the largest value. `compute_cdf` and `compute_quantile` take a vector
# and an arm.
compute_prob_best <- function(compute_cdf, compute_quantile, arm_count) {
  breakpoints <- c(0, 10^(-9:-1), 0.3, 0.5, 0.7, 1 - 10^(-1:-9), 1)
  vapply(seq_len(arm_count), function(arm) {
    # The probability that all other arms are below this arm's quantile.
    integrand <- function(quantile_levels) {
      values <- compute_quantile(quantile_levels, arm)
      Reduce(`*`, lapply(setdiff(seq_len(arm_count), arm), function(other_arm) compute_cdf(values, other_arm)))
    }
    integrate_piecewise(integrand, breakpoints, rel.tol = 1e-8, abs.tol = 1e-10, stop.on.error = FALSE)
  }, numeric(1))
}

compute_beta_prob_best <- function(shape1, shape2) {
  compute_prob_best(function(values, arm) pbeta(values, shape1[arm], shape2[arm]),
                    function(quantile_levels, arm) qbeta(quantile_levels, shape1[arm], shape2[arm]),
                    length(shape1))
}

compute_normal_prob_best <- function(means, standard_errors) {
  compute_prob_best(function(values, arm) pnorm(values, means[arm], standard_errors[arm]),
                    function(quantile_levels, arm) qnorm(quantile_levels, means[arm], standard_errors[arm]),
                    length(means))
}

# Best-arm identification --------------------------------------------------------------------------

# Top-two sampling, given that `leader` had the largest posterior draw. The challenger is the arm with the
# smallest transportation cost.
top_two_probabilities <- function(leader, posterior_means, posterior_variances, beta = 0.5) {
  gaps <- pmax.int(posterior_means[leader] - posterior_means, 0)
  costs <- gaps^2 / (posterior_variances[leader] + posterior_variances)
  costs[leader] <- Inf
  replace((1 - beta) * greedy_probabilities(-costs), leader, beta)
}

# Returns a mask of the arms that successive halving retains after `t` plays. Ties are broken at random.
select_halving_survivors <- function(is_active, means, t, horizon) {
  arm_count <- length(means)
  completed_stages <- (t * ceiling(log2(arm_count))) %/% horizon
  survivor_count <- ceiling(arm_count / 2^completed_stages)
  if (survivor_count == sum(is_active)) return(is_active)
  ranking <- order(is_active, means, runif(arm_count), decreasing = TRUE)
  seq_len(arm_count) %in% head(ranking, survivor_count)
}

# Regret and its bounds. Only compute_hull_interval needs a package beyond base R.

# Returns the expected regret of one play whose arm is drawn with `probabilities`.
compute_regret_per_step <- function(rates, probabilities) sum(probabilities * (max(rates) - rates))

# Returns the expected reward of always playing the best arm, minus the observed `total_reward`.
compute_realised_regret <- function(rates, horizon, total_reward) horizon * max(rates) - total_reward

# Returns the constant C of the asymptotic lower bound C * log(t), for 0/1 rewards with rates in (0, 1).
compute_lai_robbins_constant <- function(rates) {
  best_rate <- max(rates)
  other_rates <- rates[rates < best_rate]
  divergences <- other_rates * log(other_rates / best_rate) +
    (1 - other_rates) * log((1 - other_rates) / (1 - best_rate))
  sum((best_rate - other_rates) / divergences)
}

# Returns the upper bound on UCB1's expected regret after `steps` plays.
compute_ucb1_bound <- function(rates, steps) {
  gaps <- max(rates) - rates[rates < max(rates)]
  8 * log(steps) * sum(1 / gaps) + (1 + pi^2 / 3) * sum(gaps)
}

# Returns the growth exponent of regret and its delta-method standard error. `increments` has a row for each
# doubling window and a column for each repetition.
fit_growth_exponent <- function(increments) {
  window <- seq_len(nrow(increments))
  means <- rowMeans(increments)
  exponent <- coef(lm(log2(means) ~ window))[["window"]]
  slope_weights <- (window - mean(window)) / sum((window - mean(window))^2)
  influence <- colSums(slope_weights * increments / means)
  c(exponent, sd(influence) / sqrt(length(influence)) / log(2))
}

# Returns the convex hull of the t interval and the bootstrap-t interval of a mean. It needs the boot package.
compute_hull_interval <- function(values, level = 0.95, resample_count = 20000) {
  compute_mean_and_variance <- function(values, indices) {
    c(mean(values[indices]), var(values[indices]) / length(values))
  }
  resamples <- boot::boot(values, compute_mean_and_variance, resample_count)
  bootstrap_limits <- boot::boot.ci(resamples, level, type = "stud")$student[4:5]
  range(bootstrap_limits, t.test(values, conf.level = level)$conf.int)
}

# Returns the two limits of a log's regret, and then those of its gain over an even split, from Beta posteriors.
estimate_logged_regret <- function(successes, trials, level = 0.95, draw_count = 200000) {
  alpha <- 1 - level
  draw_rates <- function(successes, trials) rbeta(draw_count, 1 + successes, 1 + trials - successes)
  rate_draws <- mapply(draw_rates, successes, trials)
  # A column for each arm: the regret against always playing that arm.
  regret_draws <- sum(trials) * rate_draws - drop(rate_draws %*% trials)
  low <- max(0, apply(regret_draws, 2, quantile, alpha / (2 * length(trials))))
  high <- quantile(do.call(pmax, asplit(regret_draws, 2)), 1 - alpha / 2)
  gain_limits <- quantile(rate_draws %*% (trials - mean(trials)), c(alpha / 2, 1 - alpha / 2))
  unname(c(low, high, gain_limits))
}

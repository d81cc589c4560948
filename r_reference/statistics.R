# The statistics of a logged experiment, in base R unless a comment names a package. Where R has a function for
# a statistic, that function is the reference. An interval is a vector of estimate, lower limit and upper limit.

compute_wilson_interval <- function(successes, trials, level = 0.95) {
  test <- suppressWarnings(prop.test(successes, trials, conf.level = level, correct = FALSE))
  c(successes / trials, test$conf.int)
}

# Returns Newcombe's interval for the difference of two estimates, from the interval of each.
compute_newcombe_interval <- function(variant, control) {
  lower_margin <- sqrt((variant[1] - variant[2])^2 + (control[3] - control[1])^2)
  upper_margin <- sqrt((variant[3] - variant[1])^2 + (control[1] - control[2])^2)
  variant[1] - control[1] + c(0, -lower_margin, upper_margin)
}

# Returns the interval of the relative lift. At each limiting ratio, the interval of variant - ratio * control
# ends at 0.
compute_lift_interval <- function(variant, control) {
  find_ratio <- function(limit_index) {
    compute_limit <- function(ratio) compute_newcombe_interval(variant, ratio * control)[limit_index]
    uniroot(compute_limit, c(0, 1000), tol = 1e-13)$root
  }
  c(variant[1] / control[1], find_ratio(2), find_ratio(3)) - 1
}

# Returns the interval of the difference of two samples' means, followed by its p-value. The standard error is
# the larger of Welch's and the pooled one.
compare_means <- function(variant, control, level = 0.95) {
  welch_test <- t.test(variant, control)
  standard_error <- max(welch_test$stderr, t.test(variant, control, var.equal = TRUE)$stderr)
  difference <- mean(variant) - mean(control)
  degrees_of_freedom <- welch_test$parameter[["df"]]
  margin <- qt((1 + level) / 2, degrees_of_freedom) * standard_error
  pvalue <- 2 * pt(-abs(difference) / standard_error, degrees_of_freedom)
  c(difference + c(0, -margin, margin), pvalue)
}

# Returns the t interval of a mean, widened on the side of a long tail.
compute_skewed_mean_interval <- function(values, level = 0.95) {
  deviations <- values - mean(values)
  skewness_of_mean <- sum(deviations^3) / sum(deviations^2)^1.5
  widening_factors <- 1 + 8 * pmax(c(-skewness_of_mean, skewness_of_mean) - 0.1, 0)
  margins <- t.test(values, conf.level = level)$conf.int - mean(values)
  mean(values) + c(0, margins * widening_factors)
}

# Returns the stratified difference of the second arm from the first, and its HC2 standard error. It needs the
# sandwich package.
estimate_stratified_difference <- function(rewards, arms, strata) {
  fit <- lm(rewards ~ factor(arms) + factor(strata))
  c(coef(fit)[[2]], sqrt(sandwich::vcovHC(fit, type = "HC2")[2, 2]))
}

# Returns the nominal level at which a fixed-sample interval is always valid at `level`, by a normal mixture.
compute_always_valid_level <- function(control_size, variant_size, level = 0.95) {
  mixture_size <- 50
  information <- 1 / (1 / control_size + 1 / variant_size)
  squared_critical_value <- (1 + mixture_size / information) *
    log((1 + information / mixture_size) / (1 - level)^2)
  2 * pnorm(sqrt(squared_critical_value)) - 1
}

# Returns the p-value of the F test for a period effect, adjusted for the arm.
compute_drift_pvalue <- function(rewards, arms, periods) {
  anova(lm(rewards ~ factor(arms) + factor(periods)))[2, "Pr(>F)"]
}

# Returns the posterior expected loss of choosing each arm, under Beta posteriors. It needs strategies.R.
compute_expected_loss <- function(shape1, shape2) {
  quantile_levels <- c(1e-10, 0.01, 0.5, 0.99, 1 - 1e-10)
  breakpoints <- sort(c(0, 1, mapply(qbeta, shape1, shape2, MoreArgs = list(p = quantile_levels))))
  vapply(seq_along(shape1), function(arm) {
    # The probability that this arm's rate is below `rate` and the best other rate is above it.
    integrand <- function(rate) {
      cdfs <- Map(pbeta, shape1, shape2, MoreArgs = list(q = rate))
      cdfs[[arm]] * (1 - Reduce(`*`, cdfs[-arm]))
    }
    integrate_piecewise(integrand, breakpoints, rel.tol = 1e-9)
  }, numeric(1))
}

# Returns a policy's value with its limits, in a column for each of the IPW, self-normalised and doubly robust
# estimators. `policy` has a probability for each arm, and `propensities` are those of the logged arms.
estimate_policy_value <- function(rewards, arms, propensities, policy, level = 0.95) {
  weights <- policy[arms] / propensities
  doubly_robust_scores <- vapply(seq_along(rewards), function(row) {
    leave_one_out_means <- tapply(rewards[-row], arms[-row], mean)
    sum(policy * leave_one_out_means) + weights[row] * (rewards[row] - leave_one_out_means[[arms[row]]])
  }, numeric(1))
  normalised_value <- weighted.mean(rewards, weights)
  scores <- cbind(ipw = weights * rewards,
                  snipw = normalised_value + weights * (rewards - normalised_value) / mean(weights),
                  dr = doubly_robust_scores)
  values <- colMeans(scores)
  margins <- qnorm((1 + level) / 2) * apply(scores, 2, sd) / sqrt(length(rewards))
  estimates <- rbind(value = values, low = values - margins, high = values + margins)
  estimates[c("low", "high"), "snipw"] <- range(estimates[, c("snipw", "dr")])
  estimates
}

# Returns the mean reward and the number of the rows that match the rule's choices, in a log with uniform
# propensities. It needs strategies.R and simulate.R.
replay_log <- function(rule, arms, rewards) {
  state <- new_empty_state(max(arms), horizon = 0)
  for (row in seq_along(arms)) {
    is_match <- which.max(rule$compute_scores(state)) == arms[row]
    if (is_match) state <- update_state(rule, state, arms[row], rewards[row], propensity = 1)
  }
  c(sum(state$totals) / state$t, state$t)
}

# Returns the probability that a Brownian score exceeds `boundary` before time 1, or `boundary * time` after it.
compute_crossing_probability <- function(boundary) {
  # Given the score at time 1, the bridge before and the path after stay below with the same probability.
  no_crossing_density <- function(score) dnorm(score) * (1 - exp(-2 * boundary * (boundary - score)))^2
  1 - integrate(no_crossing_density, -12, boundary, rel.tol = 1e-11)$value
}

# Returns the predictive mean and standard deviation of the next lift, from past log lifts, with flat priors on
# their mean and standard deviation. The arms of an experiment share the variance of its control.
fit_lift_prior <- function(log_lifts, arm_variances, control_variances, experiments) {
  lift_count <- length(log_lifts)
  error_covariance <- diag(arm_variances) + outer(experiments, experiments, "==") * control_variances
  # The marginal likelihood of `prior_sd`, times the predictive moments of orders 0, 1 and 2.
  compute_weighted_moments <- function(prior_sd) {
    precision <- solve(error_covariance + diag(prior_sd^2, lift_count))
    prior_mean <- sum(precision %*% log_lifts) / sum(precision)
    squared_distance <- mahalanobis(log_lifts, rep(prior_mean, lift_count), precision, inverted = TRUE)
    likelihood <- sqrt(det(precision * var(log_lifts)) / sum(precision)) * exp(-squared_distance / 2)
    likelihood * c(1, prior_mean, prior_mean^2 + prior_sd^2 + 1 / sum(precision))
  }
  integrals <- sapply(1:3, function(moment_index) {
    integrand <- function(prior_sds) sapply(prior_sds, compute_weighted_moments)[moment_index, ]
    integrate(integrand, 0, 10 * sd(log_lifts), abs.tol = 0)$value
  })
  log_mean <- integrals[2] / integrals[1]
  log_sd <- sqrt(integrals[3] / integrals[1] - log_mean^2)
  c(expm1(log_mean), exp(log_mean) * log_sd)
}

# Rules that combine the formulas of strategies.R, which must be sourced too, and functions that run them.

# Returns a rule, such as ucb1() gives.
#   compute_scores         A function of the state, with a result for each arm.
#   get_exploration_rate   A function of the state: the probability of a uniformly random arm.
#   uses_softmax           Whether the arm is drawn from the softmax of the scores, and not their argmax.
#   update                 A function of the state, arm, reward and propensity that returns the next state.
#   needs_propensity       Whether `update` reads the propensity.
#   discount               The factor by which all sums decay at each step.
#   compute_probabilities  A function of the state, if the probabilities do not follow from the scores.
new_rule <- function(compute_scores, get_exploration_rate = function(state) 0, uses_softmax = FALSE,
                     update = NULL, needs_propensity = FALSE, discount = 1, compute_probabilities = NULL) {
  list(compute_scores = compute_scores, get_exploration_rate = get_exploration_rate,
       uses_softmax = uses_softmax, update = update, needs_propensity = needs_propensity, discount = discount,
       compute_probabilities = compute_probabilities)
}

# Returns a state. `t`, `horizon` and `binary` (whether rewards are 0/1) are scalars, and the other elements
# have a value for each arm. What `memory` holds depends on the rule.
new_state <- function(means, pulls = 0 * means, variances = means * (1 - means),
                      memory = 0 * means, horizon = 0, binary = TRUE) {
  list(means = means, pulls = pulls, t = sum(pulls), totals = means * pulls,
       squares = (variances + means^2) * pulls, variances = variances, memory = memory,
       active = rep(TRUE, length(means)), horizon = horizon, binary = binary)
}

new_empty_state <- function(arm_count, horizon, binary = TRUE) {
  new_state(numeric(arm_count), horizon = horizon, binary = binary)
}

# Returns each arm's probability of being played next.
probabilities <- function(rule, state, ties = "random") {
  without_exploration <- if (!is.null(rule$compute_probabilities)) {
    proportions(rule$compute_probabilities(state))
  } else if (rule$uses_softmax) {
    softmax_probabilities(rule$compute_scores(state))
  } else {
    greedy_probabilities(rule$compute_scores(state), ties)
  }
  add_uniform_exploration(without_exploration, rule$get_exploration_rate(state))
}

# The rules, each named after its strategy ---------------------------------------------------------

uniform <- function() new_rule(function(state) 0 * state$means, get_exploration_rate = function(state) 1)

greedy <- function() new_rule(function(state) state$means)

epsilon_greedy <- function(epsilon = 0.1) {
  get_exploration_rate <- function(state) if (is.function(epsilon)) epsilon(state$t + 1) else epsilon
  new_rule(function(state) state$means, get_exploration_rate)
}

optimistic <- function(initial = 1) {
  new_rule(function(state) optimistic_scores(state$means, state$pulls, initial))
}

explore_then_commit <- function(steps) {
  update <- function(state, ...) {
    if (state$t <= steps) state$memory <- state$means
    state
  }
  new_rule(function(state) explore_then_commit_scores(state$memory, state$t, steps), update = update)
}

softmax <- function(temperature) new_rule(function(state) state$means / temperature, uses_softmax = TRUE)

exp3 <- function(gamma = 0.05) {
  update <- function(state, arm, reward, propensity) {
    state$memory <- update_exp3_weights(state$memory, arm, reward, propensity, gamma)
    state
  }
  new_rule(function(state) state$memory, get_exploration_rate = function(state) gamma, uses_softmax = TRUE,
           update = update, needs_propensity = TRUE)
}

exp3_mean <- function(gamma = 0.05) {
  update <- function(state, arm, ...) {
    state$memory <- update_exp3_weights(state$memory, arm, state$means[arm], propensity = 1, gamma = gamma)
    state
  }
  get_exploration_rate <- function(state) if (state$t < length(state$means)) 0 else gamma
  new_rule(function(state) prioritize_unplayed(state$memory, state$pulls), get_exploration_rate,
           uses_softmax = TRUE, update = update)
}

gradient_bandit <- function(step = 0.1) {
  update <- function(state, arm, reward, ...) {
    # The baseline is the mean of the earlier rewards. The first reward is its own baseline.
    baseline <- if (state$t == 1) reward else (sum(state$totals) - reward) / (state$t - 1)
    state$memory <- update_gradient_preferences(state$memory, arm, reward, baseline, step)
    state
  }
  new_rule(function(state) state$memory, uses_softmax = TRUE, update = update)
}

tsallis_inf <- function() {
  compute_weights <- function(state) tsallis_probabilities(state$memory, state$t)
  update <- function(state, arm, reward, propensity) {
    state$memory[arm] <- state$memory[arm] + (1 - reward) / propensity
    state
  }
  new_rule(compute_weights, update = update, needs_propensity = TRUE, compute_probabilities = compute_weights)
}

ucb1 <- function(c = sqrt(2)) new_rule(function(state) ucb1_scores(state$means, state$pulls, c))

ucb2 <- function(alpha = 0.1) {
  update <- function(state, arm, ...) {
    while (compute_ucb2_epoch_ends(state$memory[arm], alpha) < state$pulls[arm]) {
      state$memory[arm] <- state$memory[arm] + 1
    }
    state
  }
  new_rule(function(state) ucb2_scores(state$means, state$pulls, state$memory, alpha), update = update)
}

ucb1_tuned <- function() new_rule(function(state) ucb1_tuned_scores(state$means, state$pulls, state$variances))

ucb1_normal <- function() {
  new_rule(function(state) ucb1_normal_scores(state$means, state$pulls, state$variances))
}

klucb <- function(c = 0) new_rule(function(state) klucb_scores(state$means, state$pulls, c))

moss <- function() new_rule(function(state) moss_scores(state$means, state$pulls, max(state$horizon, state$t)))

imed <- function() new_rule(function(state) imed_scores(state$means, state$pulls))

discounted_ucb <- function(discount = 0.999, c = 0.5) new_rule(ucb1(c)$compute_scores, discount = discount)

sliding_window_ucb <- function(window, c = 0.5) {
  update <- function(state, arm, reward, ...) {
    ring_index <- (state$t - 1) %% window + 1
    state$recent_arms[ring_index] <- arm
    state$recent_rewards[ring_index] <- reward
    for (arm_index in seq_along(state$means)) {
      window_rewards <- state$recent_rewards[state$recent_arms == arm_index]
      state$pulls[arm_index] <- length(window_rewards)
      state$means[arm_index] <- sum(window_rewards) / max(length(window_rewards), 1)
    }
    state
  }
  new_rule(ucb1(c)$compute_scores, update = update)
}

bayes_ucb <- function(sd = NULL) {
  new_rule(function(state) {
    if (state$binary && is.null(sd)) {
      return(bayes_ucb_scores(round(state$totals), round(state$pulls - state$totals)))
    }
    z <- qnorm(1 / (state$t + 1), lower.tail = FALSE)
    normal_scores(state$means, state$pulls, state$variances, z, sd)
  })
}

thompson <- function(floor = 0, prior = c(1, 1), discount = 1, sd = NULL) {
  compute_scores <- function(state) {
    if (state$binary && is.null(sd)) return(thompson_scores(state$totals, state$pulls - state$totals, prior))
    normal_scores(state$means, state$pulls, state$variances, rnorm(length(state$means)), sd)
  }
  compute_probabilities <- function(state) {
    if (state$binary && is.null(sd)) {
      return(compute_beta_prob_best(prior[1] + state$totals, prior[2] + state$pulls - state$totals))
    }
    standard_errors <- compute_standard_errors(state$means, state$pulls, state$variances, sd)
    if (anyNA(standard_errors)) return(state$pulls == min(state$pulls))
    compute_normal_prob_best(state$means, standard_errors)
  }
  new_rule(compute_scores, get_exploration_rate = function(state) floor * length(state$means),
           discount = discount, compute_probabilities = compute_probabilities)
}

discounted_thompson <- function(discount = 0.999, floor = 0, prior = c(1, 1), sd = NULL) {
  thompson(floor = floor, prior = prior, discount = discount, sd = sd)
}

top_two_thompson <- function(beta = 0.5) {
  leader_rule <- thompson()
  lacks_posterior <- function(state) {
    !state$binary && anyNA(compute_standard_errors(state$means, state$pulls, state$variances))
  }
  compute_conditional_probabilities <- function(leader, state) {
    if (state$binary) {
      posterior_means <- (1 + round(state$totals)) / (2 + state$pulls)
      posterior_variances <- posterior_means * (1 - posterior_means) / (3 + state$pulls)
    } else {
      posterior_means <- state$means
      posterior_variances <- compute_standard_errors(state$means, state$pulls, state$variances)^2
    }
    top_two_probabilities(leader, posterior_means, posterior_variances, beta)
  }
  compute_scores <- function(state) {
    draws <- leader_rule$compute_scores(state)
    if (lacks_posterior(state)) return(draws)
    as.numeric(rmultinom(1, 1, compute_conditional_probabilities(which.max(draws), state)))
  }
  compute_probabilities <- function(state) {
    leader_probabilities <- leader_rule$compute_probabilities(state)
    if (lacks_posterior(state)) return(leader_probabilities)
    by_leader <- sapply(seq_along(leader_probabilities), compute_conditional_probabilities, state)
    drop(by_leader %*% leader_probabilities)
  }
  new_rule(compute_scores, compute_probabilities = compute_probabilities)
}

successive_halving <- function() {
  eliminate_arms <- function(state, ...) {
    state$active <- select_halving_survivors(state$active, state$means, state$t, state$horizon)
    state
  }
  # The least played of the active arms is next.
  new_rule(function(state) replace(-state$pulls, !eliminate_arms(state)$active, -Inf), update = eliminate_arms)
}

# Runs ---------------------------------------------------------------------------------------------

# Returns the state after `arm`, which was played with probability `propensity`, has given `reward`.
update_state <- function(rule, state, arm, reward, propensity) {
  is_played <- seq_along(state$means) == arm
  discount <- rule$discount
  pulls <- discount * state$pulls + is_played
  totals <- discount * state$totals + is_played * reward
  squares <- discount * state$squares + is_played * reward^2
  arm_mean <- totals[arm] / pulls[arm]
  state$t <- state$t + 1
  state$pulls <- pulls
  state$totals <- totals
  state$squares <- squares
  state$means[arm] <- arm_mean
  state$variances[arm] <- max(0, squares[arm] / pulls[arm] - arm_mean^2)
  if (is.null(rule$update)) state else rule$update(state, arm, reward, propensity)
}

# Returns the arms that are played in one run on 0/1 rewards with these rates.
simulate_run <- function(rule, rates, horizon) {
  state <- new_empty_state(length(rates), horizon)
  # A posterior draw selects the arm far faster than quadrature, but gives no propensity.
  if (!rule$needs_propensity) rule["compute_probabilities"] <- list(NULL)
  # Drawing these in advance is much faster than sample() and rbinom() at every step.
  arm_draws <- runif(horizon)
  reward_draws <- runif(horizon)
  arms <- integer(horizon)
  for (step in seq_len(horizon)) {
    arm_probabilities <- probabilities(rule, state)
    arm <- 1 + sum(cumsum(arm_probabilities) < arm_draws[step])
    reward <- as.numeric(reward_draws[step] < rates[arm])
    state <- update_state(rule, state, arm, reward, arm_probabilities[arm])
    arms[step] <- arm
  }
  arms
}

# Returns cumulative regret, with a row for each step and a column for each repetition.
simulate_regret <- function(rule, rates, horizon, repetitions) {
  replicate(repetitions, cumsum(max(rates) - rates[simulate_run(rule, rates, horizon)]))
}

# Replays a history, and returns a row with `measure(state)` before each of `measured_steps`.
# Tsallis-INF needs the history's `propensities`: with its own, rounding errors grow at every step.
replay_history <- function(rule, arms, rewards, arm_count, binary, measure, measured_steps = seq_along(arms),
                           propensities = NULL) {
  state <- new_empty_state(arm_count, length(arms), binary)
  is_measured <- seq_along(arms) %in% measured_steps
  recomputes_propensity <- rule$uses_softmax && rule$needs_propensity
  rows <- vector("list", length(arms))
  for (step in seq_along(arms)) {
    if (is_measured[step]) rows[[step]] <- measure(state)
    propensity <- if (recomputes_propensity) probabilities(rule, state)[arms[step]] else propensities[step]
    state <- update_state(rule, state, arms[step], rewards[step], propensity)
  }
  do.call(rbind, rows)
}

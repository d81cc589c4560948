# Calls the functions in a user's file. adapter.py decides which function plays which part.
#
# A part is "make", "select" or "update". Its binding holds the function's name, whether the function is a
# member of what "make" returned, and the role of each argument. `role_values` is a list of values by role.

driver <- new.env()
driver$bindings <- list()
initial_global_names <- ls(globalenv())

ARM_FIELD_NAMES <- c("arm", "action", "choice", "bras", "choix")
STATE_FIELD_NAMES <- c("state", "etat", "agent")

# Loading and inspection ---------------------------------------------------------------------------

# The file's environment is a child of the global one, because library() and `<<-` to a new name need that.
source_user_file <- function(path = driver$path) {
  driver$path <- path
  driver$user_environment <- new.env(parent = globalenv())
  source(path, local = driver$user_environment, encoding = "UTF-8")
  driver$arm_labels <- Find(function(value) is.character(value) && length(value) > 1, find_free_variables())
}

remove_user_globals <- function() {
  rm(list = setdiff(ls(globalenv()), initial_global_names), envir = globalenv())
}

list_functions <- function(container) Filter(is.function, as.list(container))

list_function_names <- function(is_member) {
  names(list_functions(if (is_member) driver$instance else driver$user_environment))
}

# Returns every name that occurs in the body of one of the file's functions.
list_referenced_names <- function() {
  bodies <- lapply(list_functions(driver$user_environment), body)
  unlist(lapply(bodies, all.names))
}

find_function <- function(name, is_member) {
  if (!is_member) return(driver$user_environment[[name]])
  if (is.function(driver$instance)) driver$instance else driver$instance[[name]]
}

# Returns, for each argument: whether it has a default, whether that reads another argument, and its value if
# it is one number.
describe_arguments <- function(user_function) {
  lapply(formals(user_function), function(default) {
    if (identical(default, quote(expr = ))) return(c(FALSE, FALSE, NA))
    is_derived <- any(all.vars(default) %in% names(formals(user_function)))
    if (is_derived) return(c(TRUE, TRUE, NA))
    value <- tryCatch(eval(default, environment(user_function)), error = function(error) NULL)
    c(TRUE, FALSE, if (is.numeric(value) && length(value) == 1) value else NA)
  })
}

# Returns the file's variables that its functions read, by name.
find_free_variables <- function() {
  definitions <- as.list(driver$user_environment)
  free_names <- lapply(list_functions(definitions), function(user_function) {
    setdiff(all.vars(body(user_function)), names(formals(user_function)))
  })
  Filter(Negate(is.function), definitions[intersect(names(definitions), unlist(free_names))])
}

# Returns the first element and the length of a numeric vector, and zeros for any other value.
summarize_numeric <- function(value) if (is.numeric(value)) c(value[1], length(value)) else c(0, 0)

# Calling the parts --------------------------------------------------------------------------------

bind_part <- function(part, name, is_member, arguments, roles) {
  driver$bindings[[part]] <- list(name = name, is_member = is_member, arguments = arguments, roles = roles)
}

build_arguments <- function(binding, role_values) `names<-`(role_values[binding$roles], binding$arguments)

# Returns a function of `role_values` that calls the part.
create_caller <- function(part) {
  binding <- driver$bindings[[part]]
  user_function <- find_function(binding$name, binding$is_member)
  function(role_values) {
    do.call(user_function, build_arguments(binding, role_values), envir = driver$user_environment)
  }
}

create_instance <- function(role_values) {
  driver$instance <- create_caller("make")(role_values)
  driver$instance
}

# Returns whether "make" gives a function, and whether it gives an object. An error counts as neither, because
# a function of `n` may be a plain function of the pulls.
probe_factory <- function(role_values) {
  instance <- try(create_instance(role_values), silent = TRUE)
  c(is.function(instance), is.list(instance) || is.environment(instance))
}

# Returns the result of "select" as numbers: the arm field of a list, and the index of a label.
as_numeric_result <- function(result) {
  if (is.list(result)) {
    arm_fields <- intersect(ARM_FIELD_NAMES, names(result))
    if (length(arm_fields)) result <- result[[arm_fields[1]]]
  }
  if (is.character(result) && all(result %in% driver$arm_labels)) result <- match(result, driver$arm_labels)
  if (!is.numeric(result) && !identical(result, NA)) {
    stop(driver$bindings$select$name, " must return numbers, not ", class(result)[1])
  }
  result
}

# Functions of a state -----------------------------------------------------------------------------

# Returns whether one call of "select" drew random numbers, followed by its result.
call_select_once <- function(role_values, ...) {
  previous_seed <- globalenv()$.Random.seed
  result <- as_numeric_result(create_caller("select")(role_values))
  c(!identical(previous_seed, globalenv()$.Random.seed), result)
}

# Returns one arm or NA. An arm is drawn from probabilities, and scores give their argmax.
reduce_to_arm <- function(result, arm_count) {
  if (length(result) == arm_count && !anyNA(result)) {
    is_distribution <- abs(sum(result) - 1) < 1e-12
    result <- if (is_distribution) sample.int(arm_count, 1, prob = result) else which.max(result)
  }
  if (length(result) == 1) result else NA
}

# Returns how often each arm is chosen in `call_count` calls, followed by the number of invalid results.
count_choices <- function(role_values, call_count) {
  binding <- driver$bindings$select
  user_function <- find_function(binding$name, binding$is_member)
  select_call <- as.call(c(user_function, build_arguments(binding, role_values)))
  arm_count <- role_values$arms
  results <- replicate(call_count, eval(select_call, driver$user_environment), simplify = FALSE)
  if (!is.numeric(results[[1]])) results <- lapply(results, as_numeric_result)
  if (any(lengths(results) != 1)) results <- lapply(results, reduce_to_arm, arm_count)
  invalid_index <- arm_count + 1
  tabulate(match(unlist(results), seq_len(arm_count), nomatch = invalid_index), invalid_index)
}

# Applies `state_function` to each state, and returns the lengths of the results, followed by the results.
# Each role's values are concatenated over the states, and `role_lengths` says how to split them.
map_states <- function(state_function, role_values, role_lengths, call_counts) {
  split_by_state <- function(values, value_counts) split(values, rep(seq_along(value_counts), value_counts))
  values_by_state <- Map(split_by_state, role_values, role_lengths[names(role_values)])
  results <- lapply(seq_along(role_lengths$arms), function(state_index) {
    driver$state_index <- state_index  # identifies the state in an error message
    state_function(lapply(values_by_state, `[[`, state_index), call_counts[state_index])
  })
  list(lengths(results), results)
}

# Stateful code ------------------------------------------------------------------------------------

# Returns `role_values` after "update" has returned `result`. That function must maintain `per_arm_roles`.
apply_update_result <- function(role_values, result, per_arm_roles) {
  binding <- driver$bindings$update
  if ("state" %in% binding$roles && !is.environment(role_values$state)) {
    if (mode(result) != mode(role_values$state)) {
      stop(binding$name, " must return the state, not ", class(result)[1])
    }
    role_values$state <- result
  }
  if (length(per_arm_roles) == 1 && is.numeric(result)) {
    role_values[[per_arm_roles]] <- result
  } else if (length(per_arm_roles)) {
    expected_names <- binding$arguments[match(per_arm_roles, binding$roles)]
    if (!all(expected_names %in% names(result))) {
      stop(binding$name, " must take the ", toString(per_arm_roles),
           ", and return them in a list under the same names")
    }
    role_values[per_arm_roles] <- result[expected_names]
  }
  role_values
}

# Simulates one run on 0/1 rewards, and returns a row of arms and a row of rewards. `schedules` has a value for
# each step, by parameter name.
simulate_user_run <- function(role_values, rates, per_arm_roles, schedules, seed) {
  has_factory <- !is.null(driver$bindings$make)
  # Unless the factory encloses all the state, the file's variables are reset by sourcing it again.
  if (!has_factory || !driver$bindings$select$is_member) source_user_file()
  set.seed(seed)
  role_values$state <- if (has_factory) {
    create_instance(role_values)
  } else {
    driver$user_environment[[driver$state_name]]
  }
  role_values[c("arm", "reward")] <- list(NULL)
  call_select <- create_caller("select")
  call_update <- if (!is.null(driver$bindings$update)) create_caller("update")
  # Drawn in advance, so that a set.seed in the user's code cannot repeat them.
  reward_draws <- runif(role_values$horizon)
  decisions <- matrix(0, 2, role_values$horizon)
  for (step in seq_len(role_values$horizon)) {
    role_values$t <- step - 1
    for (name in names(schedules)) role_values[[name]] <- schedules[[name]][step]
    result <- call_select(role_values)
    if (is.list(result)) {
      state_fields <- intersect(STATE_FIELD_NAMES, names(result))
      if (length(state_fields)) role_values$state <- result[[state_fields[1]]]
    }
    arm <- unname(as_numeric_result(result))
    if (length(arm) != 1 || !arm %in% seq_along(rates)) {
      stop(driver$bindings$select$name, " returned ", deparse(arm)[1], " at step ", step,
           ", expected an arm from 1 to ", length(rates))
    }
    reward <- as.numeric(reward_draws[step] < rates[arm])
    role_values[c("arm", "reward", "t")] <- list(arm, reward, step)
    if (!is.null(call_update)) {
      # Assigned first: as a lazy argument, the call would be skipped whenever its result is unused.
      result <- call_update(role_values)
      role_values <- apply_update_result(role_values, result, per_arm_roles)
    }
    decisions[, step] <- c(arm, reward)
  }
  decisions
}

"""The names that R users give to arguments and functions, in English and in French.

A role is the meaning of an argument, such as "pulls". A part is the job of a function: "make" creates the
first state, "select" chooses an arm, and "update" learns from a reward.
"""

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from banditstats.parity.states import BanditState
from banditstats.strategies import Schedule, Strategy

type Part = Literal["make", "select", "update"]
type AliasTable = Mapping[str, tuple[str, ...]]  # a role's own name is always accepted too

# fmt: off
_PER_ARM_ALIASES: AliasTable = {
    "means": (
        "q", "mean", "mu", "mu_hat", "values", "value", "q_values", "qs", "estimates", "est", "avg",
        "averages", "rates", "moyennes", "moyenne", "moy", "estimations", "valeurs", "taux",
    ),
    "pulls": (
        "n", "counts", "count", "n_pulls", "plays", "trials", "visits", "ns", "nb", "tirages", "nb_tirages",
        "essais", "effectifs", "compteurs", "affichages",
    ),
    "successes": (
        "s", "wins", "sums", "totals", "rewards", "clicks", "succes", "reussites", "clics", "gains", "sommes",
    ),
    "failures": ("f", "losses", "fails", "echecs"),
    "shape1": ("alpha", "alphas", "a"),
    "shape2": ("beta", "betas", "b"),
    "variances": ("variance", "vars", "v"),
    "memory": ("log_weights", "log_w", "logw", "preferences", "prefs", "h"),
    "weights": ("w", "poids"),
}
# fmt: on
_RUN_ALIASES: AliasTable = {
    "t": ("total", "n_total", "step", "time", "round", "iteration", "temps", "tour", "etape", "instant"),
    "horizon": ("n_steps", "steps", "n_rounds", "budget"),
    "arms": ("k", "n_arms", "narms", "num_arms", "n_actions", "nb_bras", "n_bras", "nb_actions"),
    "state": (
        "self",
        "agent",
        "policy",
        "bandit",
        "model",
        "object",
        "obj",
        "st",
        "etat",
        "politique",
        "modele",
    ),
}
_OUTCOME_ALIASES: AliasTable = {
    "arm": ("a", "i", "j", "k", "action", "chosen", "chosen_arm", "choice", "last_arm", "bras", "choix"),
    "reward": ("r", "x", "y", "payoff", "outcome", "click", "last_reward", "recompense", "gain", "clic"),
}
_PARAMETER_ALIASES: AliasTable = {
    "epsilon": ("eps", "e"),
    "temperature": ("tau", "temp"),
    "c": ("const", "constant", "constante"),
    "step": ("alpha", "step_size", "learning_rate", "lr", "pas"),
    "discount": ("gamma",),
    "window": ("fenetre",),
}
_FUNCTION_NAME_PATTERNS: Mapping[Part, str] = {
    "select": "select|choose|pick|decide|act$|next_|get_ac|get_arm|choisi|choix|jouer",
    "update": "update|learn|observe|record|set_reward|maj($|_)|met(tre)?_a_jour|mise_a_jour|appren|actualis",
    "make": "init|new|make|create|reset|setup|start|cree|nouve",
}
# If another argument has the same role, these arguments take their second meaning.
_FALLBACK_ROLES = {("n", "pulls"): "t", ("N", "pulls"): "t", ("k", "arm"): "arms", ("K", "arm"): "arms"}

PER_ARM_ROLES = tuple(_PER_ARM_ALIASES)


def _normalize_r_name(name: str) -> str:
    """Return `name` in ASCII snake case: nbÉchecs and nb.echecs both give nb_echecs."""
    ascii_name = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    return re.sub(r"(?<=[a-z])(?=[A-Z])|\.", "_", ascii_name).lower()


def _invert_aliases(aliases: AliasTable) -> dict[str, str]:
    return {name: role for role, names in aliases.items() for name in (role, *names)}


def build_role_lookup(strategy: Strategy, part: Part) -> dict[str, str]:
    """Return the role of each accepted argument name.

    Some depend on `part`: `a` is an arm in "update", and a Beta shape in "select".
    """
    parameter_names = [name for name, value in strategy.parameters.items() if value is not None]
    parameter_roles = _invert_aliases({name: _PARAMETER_ALIASES.get(name, ()) for name in parameter_names})
    if part == "make":
        size_roles = _invert_aliases({role: _RUN_ALIASES[role] for role in ("horizon", "arms")})
        return size_roles | {"n": "arms"} | parameter_roles
    roles = _invert_aliases(_PER_ARM_ALIASES) | _invert_aliases(_RUN_ALIASES) | parameter_roles
    if part == "update":
        roles |= _invert_aliases(_OUTCOME_ALIASES)
    return roles


def infer_roles(arguments: Collection[str], strategy: Strategy, part: Part) -> dict[str, str]:
    """Return the role of each argument that has a known one. Other arguments resolve an ambiguous name."""
    lookup = build_role_lookup(strategy, part)
    roles = {name: role for name in arguments if (role := lookup.get(_normalize_r_name(name)))}

    def is_duplicated(role: str) -> bool:
        return list(roles.values()).count(role) > 1

    for (name, role), fallback_role in _FALLBACK_ROLES.items():
        if roles.get(name) == role and is_duplicated(role):
            roles[name] = fallback_role
    if "a" in roles and "b" in roles and is_duplicated("arm"):
        roles["a"] = "shape1"
    # Successes alone cannot drive a strategy, so without another per-arm argument, `s` is the state.
    if roles.get("s") == "successes" and set(roles.values()).intersection(PER_ARM_ROLES) == {"successes"}:
        roles["s"] = "state"
    if "T" in arguments:
        roles["T"] = "horizon"
    return roles


def find_functions_for_part(part: Part, function_names: Iterable[str]) -> list[str]:
    """Return the functions whose names suggest `part`. An S3 method is omitted if its generic matches."""
    pattern = f"(^|_)({_FUNCTION_NAME_PATTERNS[part]})"
    matches = [name for name in function_names if re.search(pattern, _normalize_r_name(name))]
    return [name for name in matches if name.rpartition(".")[0] not in matches]


def compute_role_values(strategy: Strategy, state: BanditState) -> dict[str, ArrayLike]:
    """Return the value of each role in `state`."""
    means = state["means"]
    pulls = state["pulls"]
    memory = state["memory"]
    successes = np.round(means * pulls)
    total_pulls = pulls.sum()
    prior_successes, prior_failures = strategy.parameters.get("prior", (1, 1))
    role_values: dict[str, ArrayLike] = {
        "means": means,
        "pulls": pulls,
        "memory": memory,
        "horizon": state["horizon"],
        "t": total_pulls,
        "arms": len(means),
        "successes": successes,
        "failures": pulls - successes,
        "shape1": prior_successes + successes,
        "shape2": prior_failures + pulls - successes,
        "variances": means * (1 - means),
        "weights": np.exp(memory - memory.max()),
    }
    for name, value in strategy.parameters.items():
        if value is not None:
            role_values[name] = value.at(total_pulls + 1) if isinstance(value, Schedule) else value
    return role_values

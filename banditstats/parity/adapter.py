"""Find the functions that implement a strategy in a user's R file, and bind their arguments in driver.R."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from banditstats.arrays import Array
from banditstats.errors import InputError, format_quoted_list, validate_choice
from banditstats.parity import aliases
from banditstats.parity.aliases import Part
from banditstats.parity.bridge import RSession
from banditstats.parity.r_source import get_r_function_name
from banditstats.parity.states import create_empty_state
from banditstats.strategies import Strategy

RUN_LENGTH = 1_000  # the steps in each run of stateful code

_DEFAULT_ARM_COUNT = 4
_MAX_ARM_COUNT = 50
_DRIVER_PATH = Path(__file__).with_name("driver.R")


class ParameterDefault(NamedTuple):
    """The default value of an R argument, where it differs from the strategy's parameter."""

    argument: str
    value: float


class _RFunction(NamedTuple):
    """A function of the file or, if `is_member`, one that the factory returned."""

    name: str
    is_member: bool = False


class _RArgument(NamedTuple):
    """One result of `describe_arguments` in driver.R."""

    has_default: bool
    is_derived: bool  # its default reads another argument
    default_value: float  # NaN unless the default is one number


def _find_select_update_pair(function_names: list[str]) -> tuple[str, str] | None:
    """Return the select and the update function, if the names suggest exactly one of each."""
    update_names = aliases.find_functions_for_part("update", function_names)
    select_names = [
        name for name in aliases.find_functions_for_part("select", function_names) if name not in update_names
    ]
    return (select_names[0], update_names[0]) if len(select_names) == len(update_names) == 1 else None


class RStrategyAdapter:
    """A user's R file in a session with driver.R. Call `load` before anything else.

    Attributes:
        roles: For each bound part, the role of each argument that receives a value.
        differing_defaults: By parameter name, the R defaults that apply instead of the strategy's values.
        select_name: The name of the function that chooses the arm.
        fixed_arm_count: The number of arms, if the file's own variables determine it.
    """

    def __init__(self, path: Path, strategy: Strategy, rng: np.random.Generator) -> None:
        if not path.is_file():
            raise InputError(f"No R file found at {str(path)!r}. Check the path.")
        self.session = RSession(_DRIVER_PATH)
        self.path = path
        self.strategy = strategy
        self.rng = rng
        self.roles: dict[Part, dict[str, str]] = {}
        self.differing_defaults: dict[str, ParameterDefault] = {}
        self.select_name = ""
        self.fixed_arm_count: int | None = None

    @property
    def is_stateful(self) -> bool:
        """Whether the code learns from rewards, as opposed to being a pure function of a state."""
        return "update" in self.roles or "reward" in self.roles["select"].values()

    @property
    def arm_count(self) -> int:
        """The number of arms in a run of stateful code."""
        return self.fixed_arm_count or _DEFAULT_ARM_COUNT

    @property
    def initial_role_values(self) -> dict[str, ArrayLike]:
        """The value of each role before the first play."""
        return aliases.compute_role_values(self.strategy, create_empty_state(self.arm_count, RUN_LENGTH))

    def load(self, function: str | None) -> None:
        """Source the file, and bind the comma-separated names in `function`, or else the inferred ones."""
        self.session.evaluate("source_user_file(path)", path=str(self.path))
        self.fixed_arm_count = self._infer_fixed_arm_count()
        defined_names = self._list_function_names(is_member=False)
        if function is None:
            names = self._infer_entry_points(defined_names)
        else:
            names = [
                validate_choice("R function", name.strip(), defined_names) for name in function.split(",")
            ]
        if len(names) == 1:
            self._bind_single_function(names[0])
            return
        if len(names) > 3:
            raise InputError(f"function is {function!r}. Name one, or select,update, or select,update,init.")
        select_name, update_name, *factory_names = names
        if not factory_names:
            factory_names = [
                name for name in aliases.find_functions_for_part("make", defined_names) if name not in names
            ]
        self._bind("select", _RFunction(select_name))
        self._bind("update", _RFunction(update_name))
        self._bind_initial_state(factory_names)

    def evaluate_seeded(self, code: str, role_values: Mapping[str, ArrayLike], **variables: object) -> Array:
        """Return the value of `code`, which can read `role_values` and `seed`, on a new random stream."""
        seed = self.rng.integers(2**31)
        return self.session.evaluate_numeric(
            f"set.seed(seed); {code}", role_values=role_values, seed=seed, **variables
        )

    def _list_function_names(self, is_member: bool) -> list[str]:
        return sorted(self.session.evaluate_strings("list_function_names(is_member)", is_member=is_member))

    def _describe_arguments(self, function: _RFunction) -> dict[str, _RArgument]:
        code = "describe_arguments(find_function(name, is_member))"
        names = self.session.evaluate_strings(f"names({code})", **function._asdict())
        rows = self.session.evaluate_numeric(code, **function._asdict()).reshape(-1, len(_RArgument._fields))
        return {
            name: _RArgument(bool(has_default), bool(is_derived), float(default_value))
            for name, (has_default, is_derived, default_value) in zip(names, rows, strict=True)
            if name != "..."
        }

    def _infer_fixed_arm_count(self) -> int | None:
        """Return the number of arms, if the functions read it from the file's variables."""
        names = self.session.evaluate_strings("names(find_free_variables())")
        summaries = self.session.evaluate_numeric("lapply(find_free_variables(), summarize_numeric)")
        roles = aliases.infer_roles(names, self.strategy, "select")
        candidates = []
        for name, (first_value, length) in zip(names, summaries.reshape(-1, 2), strict=True):
            if roles.get(name) == "arms":
                candidates.append(first_value)
            elif roles.get(name) in aliases.PER_ARM_ROLES:
                candidates.append(length)
        candidates.extend(self.session.evaluate_numeric("length(driver$arm_labels)"))
        arm_count = next((int(candidate) for candidate in candidates if candidate >= 2), None)
        if arm_count and arm_count > _MAX_ARM_COUNT:
            raise InputError(f"{self.path} has {arm_count:,} arms. Check it with at most {_MAX_ARM_COUNT}.")
        return arm_count

    def _infer_entry_points(self, defined_names: list[str]) -> list[str]:
        """Return the function with the strategy's R name, a select/update pair, or the only uncalled one."""
        strategy_name = get_r_function_name(type(self.strategy))
        pair = _find_select_update_pair(defined_names)
        if strategy_name in defined_names:
            return [*pair, strategy_name] if pair and self._may_be_factory(strategy_name) else [strategy_name]
        if pair:
            return list(pair)
        if len(defined_names) == 1:
            return defined_names
        referenced_names = self.session.evaluate_strings("list_referenced_names()")
        uncalled_names = [name for name in defined_names if name not in referenced_names]
        if len(uncalled_names) != 1:
            raise InputError(
                f"{self.path} defines {format_quoted_list(defined_names) or 'no function'}. Name your"
                f" function {strategy_name}, or select it with function. To check a whole script, audit the"
                " log that it writes."
            )
        return uncalled_names

    def _may_be_factory(self, name: str) -> bool:
        """Return whether the function can be called before any arm is played."""
        arguments = self._describe_arguments(_RFunction(name))
        roles = aliases.infer_roles(arguments, self.strategy, "make")
        return all(argument.has_default or name in roles for name, argument in arguments.items())

    def _record_differing_default(self, parameter: str, default: ParameterDefault) -> None:
        strategy_value = self.strategy.parameters[parameter]
        is_comparable = isinstance(strategy_value, int | float) and not math.isnan(default.value)
        if is_comparable and not math.isclose(strategy_value, default.value):
            self.differing_defaults[parameter] = default

    def _bind(self, part: Part, function: _RFunction, alias_part: Part | None = None) -> None:
        """Bind `function` as `part`. Its argument names are read as those of `alias_part`, if that is set."""
        alias_part = alias_part or part
        arguments = self._describe_arguments(function)
        inferred_roles = aliases.infer_roles(arguments, self.strategy, alias_part)
        bound_roles = {}
        for name, argument in arguments.items():
            role = inferred_roles.get(name)
            if role is None:
                if not argument.has_default:
                    accepted_names = aliases.build_role_lookup(self.strategy, alias_part)
                    validate_choice(f"argument of the R function {function.name}", name, accepted_names)
            elif argument.has_default and role in self.strategy.parameters:
                self._record_differing_default(role, ParameterDefault(name, argument.default_value))
            else:
                # A Beta shape with a default is the prior, and not the posterior.
                is_prior = argument.has_default and role.startswith("shape")
                if not (argument.is_derived or is_prior):
                    bound_roles[name] = role
        self.roles[part] = bound_roles
        if part == "select":
            self.select_name = function.name
        self.session.evaluate(
            "bind_part(part, name, is_member, arguments, roles)",
            part=part,
            name=function.name,
            is_member=function.is_member,
            arguments=np.array(list(bound_roles), str),
            roles=np.array(list(bound_roles.values()), str),
        )

    def _bind_initial_state(self, factory_names: list[str]) -> None:
        """Take a pair's first state from a factory, or from the variable with its state argument's name."""
        state_arguments = [
            name for roles in self.roles.values() for name, role in roles.items() if role == "state"
        ]
        state_name = state_arguments[0] if state_arguments else "state"
        self.session.evaluate("driver$state_name <- name", name=state_name)
        if len(factory_names) == 1:
            self._bind("make", _RFunction(factory_names[0]))
        elif state_arguments and state_name not in self.session.evaluate_strings(
            "ls(driver$user_environment)"
        ):
            raise InputError(
                f"{self.select_name} takes {state_name}, but no function or variable gives its initial value."
                " Add a function init(arms), or name all three with function, as select,update,init."
            )

    def _bind_single_function(self, name: str) -> None:
        """Bind a factory with what it returns, or else a plain select function."""
        if self._may_be_factory(name):
            self._bind("make", _RFunction(name))
            is_closure, is_object = self.evaluate_seeded(
                "probe_factory(role_values)", self.initial_role_values
            )
            if is_closure:
                self._bind_closure(_RFunction(name, is_member=True))
                return
            if is_object and (member_names := self._list_function_names(is_member=True)):
                self._bind_members(name, member_names)
                return
        self._bind("select", _RFunction(name))

    def _bind_closure(self, closure: _RFunction) -> None:
        """Bind a closure that chooses the arm. If it takes the last reward, it updates its state too."""
        update_roles = aliases.infer_roles(self._describe_arguments(closure), self.strategy, "update")
        self._bind("select", closure, alias_part="update" if "reward" in update_roles.values() else "select")

    def _bind_members(self, factory_name: str, member_names: list[str]) -> None:
        pair = _find_select_update_pair(member_names)
        if pair is None:
            raise InputError(
                f"{factory_name} returns {format_quoted_list(member_names)}. Name two of them select and"
                " update."
            )
        select_name, update_name = pair
        self._bind("select", _RFunction(select_name, is_member=True))
        self._bind("update", _RFunction(update_name, is_member=True))

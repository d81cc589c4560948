"""The columns of a log that are in use, by role."""

import dataclasses
from collections.abc import Mapping
from typing import Literal, NamedTuple

type FieldKind = Literal["label", "number", "time"]


class Field(NamedTuple):
    """A column that is in use.

    Attributes:
        column: The name in the source's header.
        alias: The name of the parsed value in SQL.
        kind: How the values are parsed.
        is_optional: Whether a file may lack the column.
        success: The label that is parsed as 1. If it is set, every other label is parsed as 0.
        element_index: The index, from 0, of the element to read from a column of arrays.
        may_be_nested: Whether a column of arrays or objects is read whole, as text.
        allows_placeholders: Whether a time without a digit, such as "unknown", is missing and not invalid.
    """

    column: str
    alias: str
    kind: FieldKind = "label"
    is_optional: bool = False
    success: str | None = None
    element_index: int | None = None
    may_be_nested: bool = False
    allows_placeholders: bool = False

    @property
    def raw_alias(self) -> str:
        """The name of the unparsed value in SQL."""
        return f"raw_{self.alias}"

    @property
    def raw_text_sql(self) -> str:
        """SQL for the unparsed value as text."""
        return f"{self.raw_alias}::VARCHAR"


@dataclasses.dataclass(frozen=True)
class Schema:
    """The fields of a log, by role. A role that the log lacks is None.

    Attributes:
        arm: The chosen arm.
        rewards: The reward fields, by the name that the caller used.
        timestamp: The timestamp or step number.
        propensity: The probability of the chosen arm.
        unit: The unit id.
        trials: The trial count of an aggregated row.
        weight: The sampling weight.
        strata: The columns of the option `strata`.
        segments: The columns of the option `by`.
        experiment: The experiment label.
        policy: The target policy's arm or probability, for `evaluate`.
        dispersion: The standard deviation or the variance of a row of means. Its alias is "sd" or "variance".
        covariates: The covariate or context fields.
        arm_propensities: The fields of columns such as propensity_A, or of an array's elements, by arm label.
    """

    arm: Field
    rewards: Mapping[str, Field]
    timestamp: Field | None = None
    propensity: Field | None = None
    unit: Field | None = None
    trials: Field | None = None
    weight: Field | None = None
    strata: tuple[Field, ...] = ()
    segments: tuple[Field, ...] = ()
    experiment: Field | None = None
    policy: Field | None = None
    dispersion: Field | None = None
    covariates: tuple[Field, ...] = ()
    arm_propensities: Mapping[str, Field] = dataclasses.field(default_factory=dict)

    @property
    def attributes(self) -> list[Field]:
        """The fields that describe a trial's unit, and that the event join takes from its assignment."""
        fields = (self.weight, self.policy, *self.strata, *self.segments, *self.covariates)
        return [field for field in fields if field is not None]

    @property
    def fields(self) -> list[Field]:
        """Every field, once."""
        fields = (
            self.arm,
            *self.rewards.values(),
            self.timestamp,
            self.propensity,
            self.unit,
            self.trials,
            self.weight,
            *self.strata,
            *self.segments,
            self.experiment,
            self.policy,
            self.dispersion,
            *self.covariates,
            *self.arm_propensities.values(),
        )
        return list(dict.fromkeys(field for field in fields if field is not None))

    @property
    def columns_by_option(self) -> dict[str, list[str]]:
        """The names of the columns in use, by the option that selects them."""
        reward_columns = dict.fromkeys(field.column for field in self.rewards.values())
        columns_by_option = {"arm": [self.arm.column], "reward": list(reward_columns)}
        if self.covariates:
            columns_by_option["covariates"] = [field.column for field in self.covariates]
        optional_fields = {
            "time": [self.timestamp],
            "propensity": [self.propensity or self.propensity_array],
            "unit": [self.unit],
            "count": [self.trials],
            "weights": [self.weight],
            "strata": self.strata,
            "by": self.segments,
            "experiment": [self.experiment],
        }
        for option, fields in optional_fields.items():
            if columns := [field.column for field in fields if field is not None]:
                columns_by_option[option] = columns
        return columns_by_option

    @property
    def variance_sql(self) -> str | None:
        """SQL for the variance within a row of means, or None if the rows are not means."""
        if self.dispersion is None:
            return None
        variance_sql = "sd * sd" if self.dispersion.alias == "sd" else "variance"
        return f"coalesce({variance_sql}, 0)"

    @property
    def propensity_array(self) -> Field | None:
        """The first element's field, if the arms' propensities are in one column of arrays."""
        return next((field for field in self.arm_propensities.values() if field.element_index == 0), None)

    @property
    def has_propensity(self) -> bool:
        """Whether the log has the propensity of the chosen arm or of every arm."""
        return bool(self.propensity or self.arm_propensities)

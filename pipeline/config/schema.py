"""Every config key. docs/configuration.md describes them, and a test keeps the two in step."""

import math
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, field_validator, model_validator

from pipeline.config.rows import read_day, read_filters, read_span
from svm_core.rules import RULES

MOST_CANDIDATES = 1000
MOST_GRIDS = 16_384  # a kernel value's standard error is then at most 0.004
# A config that has one of these keys names its model. Without any, an SVM for classes or values is automatic.
NAMING_KEYS = {"kernel", "C", "gamma", "sigma", "nu", "epsilon", "degree", "coef0"}
# A search keeps those of these that are set, even to their default.
SEARCHED_KEYS = NAMING_KEYS - {"kernel"} | {"loss", "mean_correction", "non_negative"}
AUTOMATIC_TYPES = ("svm", "svr")
LOSSES = {"svm": ("hinge", "squared_hinge"), "svr": ("epsilon_insensitive", "squared_epsilon_insensitive")}


def _whole(value: Any) -> Any:
    """Accept 1e5 for 100000."""
    return float(value) if isinstance(value, str) and re.fullmatch(r"\d+(\.\d*)?[eE]\+?\d{1,2}", value) else value


def _listed(value: Any) -> Any:
    return [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else value


def _distinct(names: list[str]) -> list[str]:
    return list(dict.fromkeys(names))


def _infinity(value: Any) -> Any:
    return math.inf if isinstance(value, str) and value.lower() in (".inf", "+.inf") else value


def _folded(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _ruled(name: str) -> AfterValidator:
    """The estimators' own rule for a parameter."""

    def check(value: Any) -> Any:
        if not RULES[name].holds(value):
            raise ValueError(f"must be {RULES[name].words.removesuffix(', or None')}")
        return value

    return AfterValidator(check)


def _kernel(name: str) -> str:
    if name != "auto" and not RULES["kernel"].holds(name):
        raise ValueError(f"must be {RULES['kernel'].words}, or auto")
    return name


Finite = Annotated[float, Field(allow_inf_nan=False)]
Positive = Annotated[Finite, Field(gt=0)]
Share = Annotated[Finite, Field(ge=0, le=1)]
Whole = Annotated[int, BeforeValidator(_whole)]
Count = Annotated[Whole, Field(ge=1, le=10**12)]
Text = Annotated[str, Field(min_length=1)]
Names = Annotated[list[Text], BeforeValidator(_listed), AfterValidator(_distinct)]
Span = Annotated[str, BeforeValidator(read_span)]
Day = Annotated[str, BeforeValidator(read_day)]
AnyCase = BeforeValidator(_folded)
Metric = Annotated[
    Literal[
        "accuracy",
        "balanced_accuracy",
        "precision",
        "recall",
        "f1",
        "roc_auc",
        "average_precision",
        "r2",
        "rmse",
        "mae",
    ],
    AnyCase,
]

# What `search/transforms.py` can choose: two kinds of feature, and the probe of each round of metric learning.
LearningChoice = Literal[
    "number_encodings", "crosses", "smooth", "wide", "flexible", "narrow", "binned_smooth", "binned_flexible"
]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, protected_namespaces=())


class Data(Section):
    train: Text | None = None
    test: Text | None = None
    holdout: Annotated[Finite, Field(ge=0, lt=1)] = 0.2
    label: Text = "label"
    features: Annotated[Names, Field(min_length=1)] | None = None
    exclude: Names = []
    text: Names = []
    id: Names = []
    weight: Text | None = None
    filters: Annotated[list[tuple[str, str, Any]], BeforeValidator(read_filters)] = []
    positive: Text | None = None
    time: Text | None = None
    test_last: Span | None = None
    train_last: Span | None = None
    skip_days: Annotated[list[Day], BeforeValidator(_listed), Field(max_length=10_000)] = []

    @property
    def time_column(self) -> str | None:
        """`time`, unless that says that no column is to be taken for it."""
        return None if (self.time or "").lower() == "none" else self.time

    @model_validator(mode="after")
    def _windows_have_a_time(self) -> Self:
        if (self.test_last or self.train_last) and not self.time_column:
            raise ValueError(f"data.{'test' if self.test_last else 'train'}_last needs data.time, the column of times")
        if self.skip_days and not self.time_column:
            raise ValueError("data.skip_days needs data.time, the column of times")
        if self.test_last and self.test:
            raise ValueError("give data.test or data.test_last, not both")
        return self

    @model_validator(mode="after")
    def _one_role_each(self) -> Self:
        roles = {"label": [self.label], "weight": [self.weight] if self.weight else [], "id": self.id}
        roles["features"] = self.features or []
        roles["text"] = [name for name in self.text if name not in roles["features"]]
        if both := [name for name in self.text if name in self.exclude]:
            raise ValueError(f"column {both[0]!r} is in both data.text and data.exclude")
        seen: dict[str, str] = {}
        for role, names in roles.items():
            for name in names:
                if seen.setdefault(name, role) != role:
                    raise ValueError(f"column {name!r} is in both data.{seen[name]} and data.{role}")
        return self


class Preprocess(Section):
    scale: Annotated[Literal["auto", "learned", "standard", "minmax", "none"], AnyCase] = "auto"
    missing: Annotated[Literal["impute", "error"], AnyCase] = "impute"
    max_categories: Annotated[Count, Field(le=10_000)] = 100
    timestamps: Annotated[Literal["auto", "ignore", "calendar", "date", "trend"], AnyCase] = "auto"
    target: Annotated[Literal["auto", "plain", "log"], AnyCase] = "auto"
    drop: Names = []
    pruned: Names = []
    learned_by: Annotated[list[LearningChoice], BeforeValidator(_listed), Field(max_length=20)] | None = None

    @property
    def uses_date(self) -> bool:
        return self.timestamps in ("date", "trend")

    @property
    def uses_timestamps(self) -> bool:
        return self.uses_date or self.timestamps == "calendar"


class ModelSection(Section):
    type: Annotated[str, AnyCase] = "svm"  # one of `learners`, which says what the other keys mean to it
    kernel: Annotated[str, AnyCase, AfterValidator(_kernel)] = "auto"
    C: Annotated[float, BeforeValidator(_infinity), _ruled("C")] = 1.0
    nu: Annotated[float, _ruled("nu")] | None = None
    loss: Annotated[
        Literal["hinge", "squared_hinge", "epsilon_insensitive", "squared_epsilon_insensitive"], AnyCase
    ] = "hinge"
    epsilon: Annotated[float, _ruled("epsilon")] = 0.1
    mean_correction: bool = False
    non_negative: bool = False
    gamma: Positive | Annotated[Literal["scale", "auto"], AnyCase] = "scale"
    sigma: Annotated[float, _ruled("sigma")] | None = None
    degree: Annotated[Count, _ruled("degree")] = 3
    coef0: Annotated[float, _ruled("coef0")] = 0.0
    tol: Annotated[float, _ruled("tol")] = 1e-3
    max_iter: Count | None = None
    max_vectors: Count | None = None
    grids: Annotated[Whole, Field(ge=1, le=MOST_GRIDS)] | Annotated[Literal["auto"], AnyCase] | None = None
    exact: bool = False
    class_weight: Annotated[Literal["balanced"], AnyCase] | dict[str, Annotated[Finite, Field(ge=0)]] | None = None
    probability: bool | None = None  # None leaves it to the job
    calibration: Annotated[Literal["platt", "curve"], AnyCase] = "platt"
    multiclass: Annotated[Literal["pairs", "rest"], AnyCase] = "pairs"
    batch_size: Count = 32
    learning_rate: Annotated[float, _ruled("learning_rate")] = 1.0
    max_epochs: Count | None = None
    average: bool = True
    shuffle: bool = True
    start_weights: list[list[Finite]] | None = None

    @field_validator("start_weights", mode="before")
    @classmethod
    def _one_row(cls, value: Any) -> Any:
        rows = [value] if isinstance(value, list) and value and not isinstance(value[0], list) else value
        if isinstance(rows, list) and len({len(row) if isinstance(row, list) else 0 for row in rows}) != 1:
            raise ValueError("must be a list of numbers, or several of the same length")
        return rows

    @property
    def loss_suits_type(self) -> bool:
        """Where it does not, the key has no effect."""
        return self.loss in LOSSES.get(self.type, ())

    @property
    def has_squared_loss(self) -> bool:
        return self.loss_suits_type and self.loss.startswith("squared_")

    @property
    def has_curve(self) -> bool:
        return bool(self.probability) and self.calibration == "curve"

    @property
    def has_deciding_probabilities(self) -> bool:
        """Platt's, or a model's own. The predicted class follows those, and does not follow a curve's."""
        return bool(self.probability) and not self.has_curve

    @property
    def default_kernel(self) -> str:
        """Of a named model whose config gives no kernel."""
        return "laplacian" if self.grids else "rbf"

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.sigma is not None and self.gamma != "scale":
            raise ValueError("give model.sigma or model.gamma, not both")
        if "loss" not in self.model_fields_set and self.type in LOSSES:
            vars(self)["loss"] = LOSSES[self.type][0]
        if "kernel" not in self.model_fields_set:
            automatic = self.type in AUTOMATIC_TYPES and self.model_fields_set.isdisjoint(NAMING_KEYS)
            vars(self)["kernel"] = "auto" if automatic else self.default_kernel
        elif self.kernel == "auto" and self.type == "one_class":
            raise ValueError("model.kernel=auto needs a label to search by, so it is for svm and svr")
        elif self.type not in (*AUTOMATIC_TYPES, "one_class"):
            vars(self)["kernel"] = "rbf" if self.kernel == "auto" else self.kernel
        return self


class Threshold(Section):
    value: Finite | None = None
    probability: Annotated[Finite, Field(gt=0, lt=1)] | None = None
    maximize: Annotated[Literal["f1", "accuracy", "balanced_accuracy"], AnyCase] | None = None
    min_recall: Annotated[Share, Field(gt=0)] | None = None
    min_precision: Annotated[Share, Field(gt=0)] | None = None

    @model_validator(mode="after")
    def _one_rule(self) -> Self:
        given = [f"threshold.{key}" for key, value in self if value is not None]
        if len(given) > 1:
            raise ValueError(f"give only one of {' and '.join(given)}")
        return self

    @property
    def rule(self) -> str | None:
        """The key that is set, with its value."""
        return next((f"threshold.{key}={value}" for key, value in self if value is not None), None)

    @property
    def has_goal(self) -> bool:
        return self.needs_folds and self.probability is None

    @property
    def needs_folds(self) -> bool:
        return self.rule is not None and self.value is None


class Compact(Section):
    agreement: Annotated[Share, Field(gt=0)] | None = None


class Cascade(Section):
    partitions: Annotated[Count, Field(le=1_000_000)] | None = None
    max_rows: Annotated[Count, _ruled("max_rows")] | None = None


class Cluster(Section):
    workers: Annotated[Count, Field(le=1024)] | None = None
    memory_limit: Text | None = None
    address: Text | None = None
    timeout: Positive = 15.0
    device: Annotated[str, AnyCase, _ruled("device")] = "cpu"

    @field_validator("memory_limit")
    @classmethod
    def _size(cls, value: str | None) -> str | None:
        from dask.utils import parse_bytes

        if value is not None and parse_bytes(value) < 400e6:
            raise ValueError("must be a size of at least 400MB, such as 2GiB")
        return value

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if self.address and (self.workers or self.memory_limit):
            raise ValueError("cluster.address names a running cluster: unset cluster.workers and cluster.memory_limit")
        if self.memory_limit and not self.workers:
            raise ValueError("cluster.memory_limit limits each local worker: set cluster.workers too")
        return self


class Mlflow(Section):
    tracking_uri: Text | None = None
    experiment: Annotated[Text, Field(max_length=250)] = "svm-pipeline"
    model_name: Annotated[Text, Field(max_length=250)] = "svm-pipeline"
    artifact_location: Text | None = None
    timeout: Positive = 60.0

    @field_validator("model_name")
    @classmethod
    def _fits_in_a_uri(cls, value: str) -> str:
        if re.search(r"[/\\:@?#%]", value) or value.strip(" .") != value:
            raise ValueError(r"cannot hold / \ : @ ? # or %, nor start or end with a space or a dot")
        return value


class Checkpoint(Section):
    location: Text | None = None


class Floor(NamedTuple):
    key: str  # such as min_recall or max_rmse
    limit: float

    @property
    def metric(self) -> str:
        return self.key.partition("_")[2]

    @property
    def is_ceiling(self) -> bool:
        return self.key.startswith("max_")

    def is_met(self, value: float) -> bool:
        """Never by NaN."""
        return value <= self.limit if self.is_ceiling else value >= self.limit


class Promotion(Section):
    metric: Metric | None = None  # the task then chooses
    min_accuracy: Share | None = None
    min_balanced_accuracy: Share | None = None
    min_precision: Share | None = None
    min_recall: Share | None = None
    min_f1: Share | None = None
    min_roc_auc: Share | None = None
    min_average_precision: Share | None = None
    min_r2: Annotated[Finite, Field(le=1)] | None = None
    max_rmse: Annotated[Finite, Field(ge=0)] | None = None
    max_mae: Annotated[Finite, Field(ge=0)] | None = None

    @property
    def floors(self) -> list[Floor]:
        return [Floor(key, value) for key, value in self if key != "metric" and value is not None]


class Evaluate(Section):
    by: Annotated[Names, Field(max_length=20)] = []


class Predict(Section):
    reasons: Annotated[Whole, Field(ge=0, le=1000)] = 0
    interval: Annotated[Finite, Field(gt=0, lt=1)] | None = None


class Tune(Section):
    grid: dict[str, Annotated[list[Any], BeforeValidator(_listed), Field(min_length=1)]] | None = None
    folds: Annotated[Count, Field(ge=2, le=100)] = 5
    metric: Metric | None = None  # the task then chooses
    max_rows: Annotated[Count, Field(ge=10)] = 64_000
    candidate_seconds: Positive = 120.0
    from_champion: bool = True

    @field_validator("grid")
    @classmethod
    def _small_enough(cls, grid: dict[str, list[Any]] | None) -> dict[str, list[Any]] | None:
        if grid and (count := math.prod(map(len, grid.values()))) > MOST_CANDIDATES:
            raise ValueError(f"has {count:,} candidates, over the limit of {MOST_CANDIDATES:,}")
        return {key.removeprefix("model."): values for key, values in grid.items()} if grid else None


class Recipe(Section):
    """All that decides which model comes of some rows. A search tries many."""

    preprocess: Preprocess = Preprocess()
    model: ModelSection = ModelSection()
    threshold: Threshold = Threshold()
    seed: int = 0


class Config(Section):
    data: Data = Data()
    preprocess: Preprocess = Preprocess()
    model: ModelSection = ModelSection()
    threshold: Threshold = Threshold()
    compact: Compact = Compact()
    cascade: Cascade = Cascade()
    cluster: Cluster = Cluster()
    mlflow: Mlflow = Mlflow()
    checkpoint: Checkpoint = Checkpoint()
    promotion: Promotion = Promotion()
    evaluate: Evaluate = Evaluate()
    predict: Predict = Predict()
    tune: Tune = Tune()
    seed: Annotated[Whole, Field(ge=0, lt=2**32)] = 0
    max_seconds: Positive | None = None
    force: bool = False
    refit: bool | None = None  # None leaves it to the split: see `refits`

    @model_validator(mode="after")
    def _one_approximation(self) -> Self:
        fits = {"model.grids": self.model.grids, "model.max_vectors": self.model.max_vectors}
        for others in ({"compact.agreement": self.compact.agreement}, {"model.exact=true": self.model.exact}):
            given = [key for key, value in (fits | others).items() if value]
            if len(given) > 1:
                raise ValueError(f"give {given[0]} or {given[1]}, not both")
        return self

    @property
    def recipe(self) -> Recipe:
        return Recipe(preprocess=self.preprocess, model=self.model, threshold=self.threshold, seed=self.seed)

    def changed(self, values: Mapping[str, Any]) -> Self:
        """With these values, which are not checked, for keys such as "tune.metric"."""
        sections: dict[str, Section] = {}
        for key, value in values.items():
            section, name = key.split(".")
            sections[section] = sections.get(section, getattr(self, section)).model_copy(update={name: value})
        return self.model_copy(update=sections)

    @property
    def holdout(self) -> float:
        return 0.0 if self.data.test or self.data.test_last else self.data.holdout

    @property
    def refits(self) -> bool:
        """Whether the model to serve is fitted again, with the test rows. The files of `data.test` are never learnt."""
        wanted = bool(self.data.test_last or self.data.train_last) if self.refit is None else self.refit
        return wanted and bool(self.data.test_last or self.holdout)

    @property
    def examines_days(self) -> bool:
        """Whether the job looks for broken days, as one does that refits after a test in time."""
        return self.refits and bool(self.data.test_last)

    @property
    def has_test_rows(self) -> bool:
        return bool(self.data.test or self.data.test_last or self.data.holdout)


def all_keys() -> list[str]:
    keys = []
    for name, field in Config.model_fields.items():
        keys += (
            [f"{name}.{key}" for key in type(field.default).model_fields]
            if isinstance(field.default, Section)
            else [name]
        )
    return keys

"""The rows of a table as a job prepares them."""

from contextlib import closing

from pipeline.cluster.engine import Threads
from pipeline.cluster.partitioning import join
from pipeline.columns.roles import training_roles
from pipeline.columns.targets import Classes
from pipeline.config.loading import load_config
from pipeline.data.dataset import open_dataset
from pipeline.prepare.examples import Examples
from pipeline.prepare.training_rows import training_rows as prepare
from pipeline.splitting.sources import open_for_training


def sides(location, *settings):
    """The keys of the training rows and of the test rows."""
    config = load_config(["data.id=key", *settings])
    dataset = open_for_training(str(location), config.data)["train"]
    roles = training_roles(dataset, config.data, settings=config.preprocess)
    with closing(Threads()) as engine:
        found = prepare(engine, dataset, roles, Classes(roles.label), config).examples
    return [
        {key for chunk in roles.chunks(dataset) for block in side.blocks(chunk) for key in block["ids"][0].to_pylist()}
        for side in (found, Examples(found.roles, found.preprocessor, found.target, found.split, testing=True))
    ]


def prepared(location, *settings):
    """The preprocessor, and the training rows."""
    config, dataset = load_config(settings), open_dataset(str(location))
    with closing(Threads()) as engine:
        found = prepare(engine, dataset, training_roles(dataset, config.data), Classes(config.data.label), config)
    return found.examples.preprocessor, join(
        [block for chunk in found.chunks for block in found.examples.blocks(chunk)]
    )


def training_rows(location, *settings):
    return set(prepared(location, *settings)[1]["row_ids"].tolist())

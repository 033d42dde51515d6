"""`export`: a stored model as a file for other programs, which appears whole or not at all."""

import logging
from importlib.util import find_spec

from pipeline.columns.kinds import KINDS
from pipeline.config.schema import Config
from pipeline.data.outputs import output_place
from pipeline.data.storage import Place
from pipeline.errors import ConfigError
from pipeline.export.libsvm.limits import refuse_what_does_not_fit, without_spare_probabilities
from pipeline.export.libsvm.model import model_lines
from pipeline.export.libsvm.ranges import range_lines
from pipeline.results import ExportResult
from pipeline.track.models import model_files, open_named
from svm_core.stored.class_model import ClassModel
from svm_core.stored.model import Model

log = logging.getLogger(__name__)


def export(model_uri: str, output: str, form: str, config: Config) -> ExportResult:
    if form not in _WRITERS:
        raise ConfigError(f"the format {form!r} is not one of {', '.join(_WRITERS)}")
    if form == "onnx" and find_spec("onnx") is None:
        raise ConfigError("ONNX export needs the extra `onnx`: in the project's folder, run pip install '.[onnx]'")
    target = output_place(output, f"model.{form}", model_files(model_uri))
    model = open_named(model_uri, config).model
    for name, kind in KINDS.items():
        columns = [spec.name for spec in model.preprocessor.inputs if spec.kind == name]
        # Where ONNX would do, LIBSVM's own refusal says so.
        if columns and form not in kind.export_formats and "onnx" not in kind.export_formats:
            raise ConfigError(
                f"the format {form} cannot hold the {kind.features_noun} of {', '.join(map(repr, columns))}: "
                f"serve the model as it is, or train one without {kind.features_noun}, by data.exclude"
            )
    return _WRITERS[form](model, target)


def _write_onnx(model: Model, target: Place) -> ExportResult:
    from pipeline.export.onnx.model import input_names, to_onnx

    content = to_onnx(model)
    with target.written_whole() as stream:
        stream.write(content)
    return ExportResult(
        output=str(target), format="onnx", inputs=list(input_names(model).values()), outputs=model.output_names
    )


def _write_libsvm(whole: Model, target: Place) -> ExportResult:
    model = without_spare_probabilities(whole)
    refuse_what_does_not_fit(model)
    ranges = target.at(f"{target.path}.range")
    with target.written_whole() as model_stream, ranges.written_whole() as range_stream:
        model_stream.writelines(f"{line}\n".encode() for line in model_lines(model))
        range_stream.writelines(f"{line}\n".encode() for line in range_lines(model.preprocessor))
    if isinstance(model, ClassModel) and model.classifier.platt is not None:
        log.warning("for this model's probabilities, and the class that they favour, run svm-predict with -b 1")
    if model is not whole:
        log.warning(
            "the file gives this model's classes, but cannot hold its probabilities: for those, use --format onnx"
        )
    inputs = [each.name for each in model.preprocessor.inputs]
    return ExportResult(output=str(target), format="libsvm", range=str(ranges), inputs=inputs)


_WRITERS = {"onnx": _write_onnx, "libsvm": _write_libsvm}

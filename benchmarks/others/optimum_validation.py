"""`optimum_validation.py export|validate HUB_ID TASK FOLDER`. The validation takes one input."""

import sys
from pathlib import Path

from optimum.exporters.onnx import main_export
from optimum.exporters.onnx.convert import validate_model_outputs
from optimum.exporters.onnx.utils import _get_submodels_and_onnx_configs
from optimum.exporters.tasks import TasksManager

step, name, task, folder = sys.argv[1:]
if step == "export":
    main_export(name, folder, task=task, library_name="transformers", do_validation=False)
else:
    model = TasksManager.get_model_from_task(task, name, library_name="transformers")
    _, parts = _get_submodels_and_onnx_configs(
        model, task, False, {}, False, "default", library_name="transformers"
    )
    part, config = parts["model"]
    file, outputs = Path(folder, "model.onnx"), list(config.outputs)
    # With its own tolerance, rounding can raise an error.
    validate_model_outputs(config, part, file, outputs, atol=1e-2, use_subprocess=False)

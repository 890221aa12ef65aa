"""The paper's runs, which ship as the presets named `setting…`."""

import functools

from parallel_lm.config.components import RunConfig
from parallel_lm.config.loading import load_config, preset_names


@functools.cache
def paper_runs() -> dict[str, RunConfig]:
    names = [name for name in preset_names() if name.startswith("setting")]
    return {name: RunConfig.of(load_config(name)) for name in names}

"""What every command would load and compile first. The process that `tests/command.py` forks does it once.

Nothing here may depend on the folder, the variables or the cache, which differ from test to test.
"""

import gc
import importlib
import pkgutil

gc.disable()

import mendline.modes  # noqa: E402
from mendline.services.models import prompts  # noqa: E402
from mendline.services.repomap import languages, outline  # noqa: E402
from mendline.services.runners.records import probe_bytecode  # noqa: E402
from mendline.stages.validate.rules import load_rules  # noqa: E402
from tests import same_runs  # noqa: E402

_MODES = (each.name for each in pkgutil.walk_packages(mendline.modes.__path__, "mendline.modes."))
_IMPORTED_LATE = ("mendline.cli.app", "mendline.cli.progress", "mendline.report.page", "mendline.report.terminal")
for name in (*_MODES, *_IMPORTED_LATE, "charset_normalizer", "httpx", "rich._emoji_codes"):
    if not name.endswith("test_acceptance"):  # the demo's, which imports the demo's project
        importlib.import_module(name)

same_runs.install()
load_rules(())
probe_bytecode()
outline.parse("empty.py", "", languages.PYTHON)
for template in prompts.prompt_hashes(None):
    prompts._environment(None).get_template(template)

gc.freeze()
gc.enable()

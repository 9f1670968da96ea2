"""setup.cfg names the libraries that the product imports, and no others."""

import configparser
import importlib.metadata
import re
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
IMPORT = re.compile(r"^ *(?:import|from(?= \S+ import )) (\w+)", re.M)


def test_each_library_that_is_imported_is_required_with_a_lower_bound():
    imported = set()
    for path in [*ROOT.glob("hpcsim/**/*.py"), *ROOT.glob("apps/*/hpcsim_*/**/*.py")]:
        imported |= set(IMPORT.findall(path.read_text("utf-8")))
    foreign = imported - sys.stdlib_module_names
    names = {name for name in foreign if not name.startswith(("hpcsim", "cupy"))}
    owners = importlib.metadata.packages_distributions()
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg", "utf-8")
    bounds = dict(line.split(">=") for line in setup["options"]["install_requires"].split())
    assert {owners[name][0].lower() for name in names} == set(bounds)

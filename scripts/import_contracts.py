"""An import-linter contract that the tool does not have. pyproject.toml registers it."""

from __future__ import annotations

import sys

from grimp import ImportGraph
from importlinter import Contract, ContractCheck, fields, output


class StandardLibraryOnly(Contract):
    """`source_modules` import no third-party package, directly or through our other modules."""

    source_modules = fields.ListField(subfield=fields.StringField())
    allowed_packages = fields.ListField(subfield=fields.StringField())

    def check(self, graph: ImportGraph, verbose: bool) -> ContractCheck:
        allowed = {
            *sys.stdlib_module_names,
            *self.session_options["root_packages"],
            *self.allowed_packages,
        }
        found = [
            f"{source} imports {imported}"
            for source in self.source_modules
            for imported in sorted(graph.find_upstream_modules(source, as_package=True))
            if imported.partition(".")[0] not in allowed
        ]
        return ContractCheck(kept=not found, metadata={"imports": found})

    def render_broken_contract(self, check: ContractCheck) -> None:
        for line in check.metadata["imports"]:
            output.print_error(line)

"""The real logrotate, with a rule and a state file of its own."""

import subprocess

#: What ARC's packages install for `/var/log/arc/perfdata/*.perflog`.
ARC_RULE = ("missingok", "compress", "daily", "rotate 14", "create")


class Logrotate:
    def __init__(self, directory, *directives, pattern="*.perflog"):
        home = directory.with_name(f"logrotate-{pattern.replace('*', 'all')}")
        home.mkdir(exist_ok=True)
        rule = home / "rule"
        rule.write_text("\n".join([f"{directory}/{pattern} {{", *directives, "}\n"]))
        rule.chmod(0o644)
        self.command = ["logrotate", "--force", "--state", home / "state", rule]

    def run(self, check=True):
        result = subprocess.run(self.command, capture_output=True, text=True)
        assert result.returncode == 0 or not check, result.stderr
        return result

    def start(self):
        return subprocess.Popen(self.command, stderr=subprocess.DEVNULL)

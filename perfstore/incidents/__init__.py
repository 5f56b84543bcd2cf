"""Incidents that are kept until they are mended. docs/guide/alerts.md tells what users see of them.

`service` answers from the `record`, which `judging` brings up to date with a host's new data.
The detector only opens a finding. From then on it is a `track`, which `recovery` follows against
the `usual` level from before it began. `decisions` holds what people have muted and accepted.
"""

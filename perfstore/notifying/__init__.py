"""Tells people of incidents, once. docs/guide/alerts.md says what they get.

There is no queue of messages. The `ledger` has what each receiver knows, `news` is how the record
of incidents differs from that, and the `notifier` sends the difference as one `message` when
`gathering` allows. So a receiver that was down gets how things stand now, and a record that is made
again has nothing new to say. `lapses` tells of hosts that cannot be judged. `receivers` and `mail`
deliver, and `local` is for a lone host.
"""

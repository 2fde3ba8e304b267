namespace: example
name: ops
version: 1.0.0
readme: README.md
authors: [The muster authors]
description: Three action plugins that run alike under Ansible and muster.

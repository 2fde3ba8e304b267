manifest_version: 1
namespace: lab
name: probe
version: 1.0.0
muster: ">=0.1.0"
environment: [PROBE_*]
redirects: {round: about, about: round, moved: other.plugin.thing}
deprecations: {gone: use lab.probe.echo}

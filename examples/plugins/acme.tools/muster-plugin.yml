manifest_version: 1
namespace: acme
name: tools
version: 1.2.0
summary: One of each thing that a plugin can offer.
muster: ">=0.1.0, <2.0.0"
environment: [ACME_*]
platforms: [linux-amd64, linux-arm64, darwin-arm64]
redirects:
  motd: banner
deprecations:
  motd: use acme.tools.banner

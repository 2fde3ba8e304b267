manifest_version: 1
namespace: bench
name: relay
version: 1.0.0
muster: ">=0.1.0"

manifest_version: 1
namespace: lab
name: plain
version: 1.0.0
muster: ">=0.1.0"

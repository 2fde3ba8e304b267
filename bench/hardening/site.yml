# The workload of `go run ./bench hardening`. It has the shape of a CIS role, but it is no security baseline.
# Run it only in a throwaway root.
- name: Harden a Debian 12 node
  hosts: all
  roles: [hardening]

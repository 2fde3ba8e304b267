- name: Serve a site from a hardened Debian machine
  hosts: all
  become: true
  roles: [base, deploy, ssh, web]

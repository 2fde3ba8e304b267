# Configures a small application under scratch/, without root. With no
# inventory it runs on this machine; with -i it runs on every host.
- name: Configure the application
  hosts: "{{ 'all' if groups.all else 'localhost' }}"
  gather_facts: true
  roles: [app]

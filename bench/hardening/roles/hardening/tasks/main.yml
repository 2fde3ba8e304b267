- name: Require Debian
  assert:
    that: [ansible_facts.os_family == 'Debian', ansible_facts.distribution_major_version | int >= 12]
    quiet: true

- name: Install the tools
  apt: {name: "{{ hardening_tools }}", install_recommends: false}

- name: List the packages
  package_facts:

- name: Find the first ordinary user id
  command: awk '$1 == "UID_MIN" {print $2}' /etc/login.defs
  register: first_uid
  changed_when: false
  check_mode: false

- name: Apply each section
  include_tasks: "{{ section }}.yml"
  loop: "{{ hardening_sections }}"
  loop_control: {loop_var: section}

- name: Audit what cannot be mended unattended
  import_tasks: audit.yml

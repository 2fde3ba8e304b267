# In this directory:
#   muster plugin install .
#   ACME_DATABASE=correct-horse muster run playbook.yml
- hosts: localhost
  connection: local
  gather_facts: false
  collections: [acme.tools]
  vars:
    app_release: "2.1"
    scratch: "{{ playbook_dir }}/scratch"
  tasks:
    - site: {root: "{{ scratch }}"}
    - banner: {template: motd.j2, dest: "{{ scratch }}/motd"}
    - paused: {cmd: "touch {{ scratch }}/indexed", flag: "{{ scratch }}/maintenance"}
      not_if: test -e {{ scratch }}/indexed
    - debug:
        msg: "{{ 'Front Door' | acme.tools.slug('_') }} opens with {{ lookup('acme.tools.credential', 'database') }}"
      when: 443 is acme.tools.privileged

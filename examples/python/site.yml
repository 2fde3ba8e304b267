- name: Try three actions that are written in Python
  hosts: all
  gather_facts: false
  vars:
    out: "{{ playbook_dir }}/out"
    tls_port: 8443
  tasks:
    - name: Make a place for the results
      file: {path: "{{ out }}", state: directory, mode: "0755"}

    - name: Merge the settings
      example.ops.merged:
        sources: [base.yml.j2, production.yml.j2]
        dest: "{{ out }}/settings.yml"
        mode: "0644"

    - name: Create the data, and record that
      example.ops.audited_copy:
        content: "version 1\n"
        dest: "{{ out }}/data"
        force: false
        trail: "{{ out }}/audit.jsonl"

    - name: Migrate to version 2
      example.ops.migrate:
        path: "{{ out }}/data"
        command: echo version 2 > {{ out | quote }}/data
        done: grep -q 'version [2-9]' {{ out | quote }}/data

    - name: Migrate to version 3, which fails half way
      example.ops.migrate:
        path: "{{ out }}/data"
        command: echo half > {{ out | quote }}/data; echo no space >&2; false
        done: grep -q 'version [3-9]' {{ out | quote }}/data
      register: third
      ignore_errors: true

    - name: Check that it was undone
      assert:
        that: third.rolled_back
